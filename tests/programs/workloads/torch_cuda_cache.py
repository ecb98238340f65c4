"""Uses PyTorch's CUDA allocators in every way that they can be used, and prints PyTorch's own figures."""

import json
import threading

import torch

MIB = 1 << 20


def make(mib, **options):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda", **options)


is_native = torch.cuda.get_allocator_backend() == "native"
if is_native:
    torch.cuda.memory._record_memory_history(stacks="python")
spike = [make(24) for _ in range(4)]
del spike
torch.cuda.empty_cache()

odd = torch.empty(1000, 1000, device="cuda")
half = torch.ones(300, 7, 512, dtype=torch.float16).to("cuda")
grown = torch.empty(0, dtype=torch.int32, device="cuda").resize_(600, 500)
torch.save(torch.ones(9, 30000, dtype=torch.int16), "saved.pt")
loaded = torch.load("saved.pt", map_location="cuda", weights_only=True)
nothing = torch.empty(0, 5, device="cuda")
last_gpu = torch.cuda.device_count() - 1
elsewhere = torch.empty(5, 70001, device=f"cuda:{last_gpu}")
kept = []
thread = threading.Thread(target=lambda: kept.append(torch.empty(70, 7000, dtype=torch.int64, device="cuda")))
thread.start()
thread.join()

pinned = torch.empty(3 * MIB, dtype=torch.uint8, pin_memory=True)
del pinned
pinned = torch.empty(1000, 1000, pin_memory=True)
copied = torch.ones(200, 1000).pin_memory()

if is_native:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        in_graph = make(30)
        make(50)
    graph.replay()

    side = torch.cuda.Stream()
    for mib in (12, 14):
        torch.cuda.synchronize()
        borrowed = make(mib)
        borrowed.record_stream(side)
        del borrowed
last = make(200)
small = torch.empty(1, device="cuda")

said = {"stats": torch.cuda.memory_stats(0), "elsewhere": torch.cuda.max_memory_allocated(last_gpu)}
if is_native:
    torch.cuda.memory._dump_snapshot("own.pickle")
print(json.dumps(said))
