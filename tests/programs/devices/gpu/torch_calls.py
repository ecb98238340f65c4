"""torch_calls.py NAME: does one thing on the GPU, and prints what scripts/gpu-checklist compares."""

import sys
import time

import torch
from torch.profiler import ProfilerActivity

model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.ReLU(), torch.nn.Linear(4096, 1)).cuda()


def train():
    """Returns the most that PyTorch reserved."""
    for batch in (1024, 16384, 4096):
        model(torch.ones(batch, 4096, device="cuda")).sum().backward()
        torch.cuda.empty_cache()
    return [torch.cuda.max_memory_reserved()]


def profile(activities=(ProfilerActivity.CPU, ProfilerActivity.CUDA)):
    """Starts on a busy GPU. Returns the profiler's count of device events, and its seconds to start."""
    train()
    torch.cuda.synchronize()
    model(torch.ones(16384, 4096, device="cuda"))
    start = time.monotonic()
    with torch.profiler.profile(activities=activities) as profiler:
        seconds = time.monotonic() - start
        train()
        torch.cuda.synchronize()
    train()
    return [sum(event.device_type.name == "CUDA" for event in profiler.events()), seconds]


def profile_host():
    return profile([ProfilerActivity.CPU])


def slow_capture():
    """memtally flushes several times during this capture. Returns what three replays add up to."""
    total = torch.zeros(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(10):
            total.add_(1)
            time.sleep(0.05)
    for _ in range(3):
        graph.replay()
    return [total.item()]


def share_of_device(share):
    return torch.empty(int(torch.cuda.mem_get_info()[1] * share), dtype=torch.uint8, device="cuda")


def recovered():
    """The first block stays in the cache until the driver refuses the second. Returns the retries."""
    share_of_device(0.5)
    share_of_device(0.6)
    return [torch.cuda.memory_stats()["num_alloc_retries"]]


def out_of_memory():
    return [share_of_device(0.6), share_of_device(0.6)]


def version():
    return [torch.version.cuda.split(".")[0]]


print(*globals()[sys.argv[1]]())
