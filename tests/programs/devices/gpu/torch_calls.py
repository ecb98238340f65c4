"""torch_calls.py [profile]: trains briefly on the GPU, and prints the most that PyTorch reserved."""

import contextlib
import sys

import torch

model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1)).cuda()
with torch.profiler.profile() if "profile" in sys.argv else contextlib.nullcontext():
    for batch in (1024, 16384, 4096):
        model(torch.ones(batch, 4096, device="cuda")).sum().backward()
        torch.cuda.empty_cache()
print(torch.cuda.max_memory_reserved())
