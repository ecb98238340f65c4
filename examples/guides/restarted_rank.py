"""Trains under torchrun. Rank 2 keeps the scores of each step, and rank 0 fails once, early on.

docs/guides/clusters.md finds the rank that leaks.
"""

import os
import sys

import torch
import torch.distributed as dist

attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
store, rank, ranks = next(dist.rendezvous("env://"))
# torchrun's store outlives a restart, so each attempt needs keys of its own.
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=ranks)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 1024))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []
for step in range(60):
    if (attempt, rank, step) == ("0", 0, 3):
        sys.exit("rank 0 fails")
    optimizer.zero_grad()
    scores = model(torch.randn(512, 64))
    scores.square().mean().backward()
    optimizer.step()
    if rank == 2:
        history.append(scores.detach().softmax(1))
dist.barrier()
dist.destroy_process_group()
