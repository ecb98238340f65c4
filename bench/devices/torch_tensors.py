#!/usr/bin/env python3
"""The time that memtally adds for each of PyTorch's CUDA tensors, beside PyTorch's own memory history.

CUDA_PYTHON names a Python with a CUDA build of PyTorch. Over the stand-in runtime, the result is simulated in
that no driver takes time, but the allocator and both recorders are real.
"""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

MEMTALLY = str(Path(__file__).resolve().parents[2] / "build/bin/memtally")
PYTHON = os.environ.get("CUDA_PYTHON", "python3")
ROUNDS = 5

PROGRAM = """
import sys, time, torch
if sys.argv[1] == "history":
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)

def bare():
    torch.empty(1000, device="cuda")

model = torch.nn.Sequential(*(torch.nn.Tanh() for _ in range(20)))
batch = torch.empty(1000, device="cuda", requires_grad=True)

layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, 4).cuda()
optimizer = torch.optim.Adam(encoder.parameters())
tokens = torch.empty(2, 16, 64, device="cuda")

def train():
    optimizer.zero_grad()
    encoder(tokens).sum().backward()
    optimizer.step()

def at_depth(depth, work, count):
    if depth:
        return at_depth(depth - 1, work, count)
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    start = time.perf_counter_ns()
    for _ in range(count):
        work()
    return (time.perf_counter_ns() - start) / (torch.cuda.memory_stats()["allocation.all.allocated"] - before)

cases = (0, bare, 20_000), (20, bare, 20_000), (20, lambda: model(batch), 1_000), (20, train, 50)
for depth, work, count in cases:
    print(min(at_depth(depth, work, count) for _ in range(8)))
"""
CASES = [
    "`torch.empty`",
    "The same, 20 calls deep",
    "Layers of a model, 20 calls deep",
    "Training a transformer, 20 calls deep",
]


def nanoseconds(prefix: list[str], mode: str) -> list[float]:
    return [float(line) for line in subprocess.check_output([*prefix, PYTHON, "-c", PROGRAM, mode]).split()]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        record = [MEMTALLY, "run", "--quiet", "--force", "-o", f"{folder}/run.db"]
        sample = [*record, "--sample", "512KiB"]
        ways = [([], "alone"), ([], "history"), ([*record, "--"], "alone"), ([*sample, "--"], "alone")]
        rounds = [[nanoseconds(*way) for way in ways] for _ in range(ROUNDS)]
    print("| Tensors from | Alone | PyTorch's history adds | memtally adds | With `--sample 512KiB` |")
    print("|---|---|---|---|---|")
    for case, name in enumerate(CASES):
        alone, theirs, *ours = (statistics.median(each[way][case] for each in rounds) for way in range(4))
        cells = [f"{time / 1000:.2f}" for time in (alone, theirs - alone)]
        cells += [f"{(time - alone) / 1000:.2f} ({(time - alone) / (theirs - alone):.2f})" for time in ours]
        print("|", " | ".join([name, *cells]), "|")


if __name__ == "__main__":
    main()
