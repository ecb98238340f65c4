"""Trains on several ranks under torchrun. Only rank 1 keeps the scores of each step.

docs/guides/pytorch.md finds that rank.
"""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1024))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []
for _ in range(60):
    optimizer.zero_grad()
    scores = model(torch.randn(512, 64))
    scores.square().mean().backward()
    optimizer.step()
    if dist.get_rank() == 1:
        history.append(scores.detach().softmax(1))
dist.barrier()
dist.destroy_process_group()
