"""PyPI's CUDA PyTorch over a stand-in for NVIDIA's libraries. The truth is PyTorch's own statistics and
snapshots. It proves the accounting, and nothing about a real driver."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from device_harness import PROGRAMS, needs
from harness import BUILD, MEMTALLY, MIB, WORKLOADS, largest, output, report, run
from python_programs import kinds, line_with, script
from training import CUDA_PYTHON, module_row, needs_standin, predict, record_on_standin, role_peaks

pytestmark = needs_standin
CACHE = WORKLOADS / "torch_cuda_cache.py"
CONTEXT_BYTES = 300 * MIB
# Keeps the figures still until NVML has been asked a few times.
WAIT_FOR_NVML = """
    import os, time, torch
    MIB = 1 << 20
    def make(mib):
        return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")
    def wait_for_nvml():
        samples = lambda: os.path.getsize("nvml-samples") if os.path.exists("nvml-samples") else 0
        wanted = samples() + 16
        while samples() < wanted:
            time.sleep(0.02)
"""


def by_name(rows):
    return {row["name"]: row for row in rows}


def exported_snapshot():
    output(MEMTALLY, "export", "run.db", "--format", "torch-snapshot", "-o", "ours.pickle")
    return pickle.loads(Path("ours.pickle").read_bytes())


def layout(snapshot, *more):
    """Each segment with its blocks. A free block's requested size is a leftover."""
    fields = ("device", "address", "total_size", "allocated_size", "active_size", "stream", "is_expandable")
    return sorted(
        (
            [segment[field] for field in fields + more],
            [
                (b["address"], b["size"], b["state"], b["state"] != "inactive" and b["requested_size"])
                for b in segment["blocks"]
            ],
        )
        for segment in snapshot["segments"]
    )


def trace(snapshot, device):
    entries = snapshot["device_traces"][device]
    return [(e["action"], e["addr"], e["size"], e["stream"]) for e in entries if e["action"] != "snapshot"]


def assert_tensors_are_described(process):
    on_gpu = [buffer for buffer in process["buffers"] if buffer["device"] == "cuda:0"]
    assert kinds(on_gpu, 100_000) >= {
        ("f32", (1000, 1000), "aten::empty"),
        ("f16", (300, 7, 512), "aten::to"),
        ("i32", (600, 500), "aten::resize_"),
        ("i16", (9, 30000), None),
        ("i64", (70, 7000), "aten::empty"),
    }
    (half,) = (buffer for buffer in on_gpu if buffer["dtype"] == "f16")
    assert (half["bytes"], half["site"]) == (2150400, f"{CACHE.name}:{line_with('half =', CACHE)}")


@pytest.mark.parametrize("settings", ["", "expandable_segments:True"], ids=["fixed", "expandable"])
def test_the_cache_is_as_pytorch_says(settings):
    printed, process = record_on_standin(CACHE, PYTORCH_CUDA_ALLOC_CONF=settings)
    said = json.loads(printed)
    peak = {name.split(".")[0]: value for name, value in said["stats"].items() if name.endswith(".all.peak")}
    pools = {(pool["name"], pool["device"]): pool for pool in process["pools"]}
    pool = pools["torch", "cuda:0"]
    assert (pool["peak_used_bytes"], pool["reserved_bytes"]) == (
        peak["allocated_bytes"],
        peak["reserved_bytes"],
    )
    heaps = by_name(process["heaps"])
    assert heaps["torch@cuda:0"]["peak_bytes"] == peak["allocated_bytes"]
    assert heaps["torch@cuda:0"]["allocations"] == said["stats"]["allocation.all.allocated"]
    assert heaps["torch@cuda:1"]["peak_bytes"] == said["elsewhere"]
    assert_tensors_are_described(process)
    assert report()["complete"]
    # No CUPTI is recording here, and this heap needs none.
    assert run(MEMTALLY, "check", "run.db", "--heap", "torch@cuda:0", "--max-peak", "1GiB").status == 0

    # The second pinned tensor takes the first one's block of 4 MiB, and the third gets 1 MiB.
    assert pools["torch-pinned", None]["reserved_bytes"] == heaps["torch-pinned"]["peak_bytes"] == 5 * MIB
    assert ("f32", (200, 1000), "aten::pin_memory") in kinds(process["buffers"])

    own, ours = pickle.loads(Path("own.pickle").read_bytes()), exported_snapshot()
    parts = process["gpu_memory"][0]["parts"]
    knows_pools = parts["private_cache"] is not None
    more = ("segment_pool_id", "segment_type") if knows_pools else ("segment_type",)
    assert layout(ours, *more) == layout(own, *more)
    assert trace(ours, 0) == trace(own, 0)
    assert trace(ours, 1) == trace(own, 1)
    (half,) = (e for e in ours["device_traces"][0] if e.get("user_metadata") == "f16[300,7,512]")
    assert (str(CACHE), line_with("half =", CACHE)) in ((f["filename"], f["line"]) for f in half["frames"])

    blocks = [(s, b) for s in own["segments"] if s["device"] == 0 for b in s["blocks"]]
    live = [block for _, block in blocks if block["state"] == "active_allocated"]
    free = [
        (any(s["segment_pool_id"]) and knows_pools, b["size"]) for s, b in blocks if b["state"] == "inactive"
    ]
    assert parts["tensors"] == sum(block["requested_size"] for block in live)
    assert parts["rounding"] == sum(block["size"] - block["requested_size"] for block in live)
    assert parts["waiting"] == 14 * MIB
    assert parts["cache"] == sum(size for is_private, size in free if not is_private)
    assert (parts["private_cache"] or 0) == sum(size for is_private, size in free if is_private)

    # PyTorch's own readers, which check the segments' sums and replay the trace.
    (viz,) = Path(CUDA_PYTHON).parents[1].glob("lib/*/site-packages/torch/cuda/_memory_viz.py")
    shutil.copy(viz, "viz.py")
    assert "total_reserved" in output(CUDA_PYTHON, "viz.py", "stats", "ours.pickle")
    assert "del " in output(CUDA_PYTHON, "viz.py", "trace", "ours.pickle")


def test_the_async_back_end_has_tensors_but_no_snapshot():
    printed, process = record_on_standin(CACHE, PYTORCH_CUDA_ALLOC_CONF="backend:cudaMallocAsync")
    heap = by_name(process["heaps"])["torch@cuda:0"]
    assert heap["peak_bytes"] == json.loads(printed)["stats"]["allocated_bytes.all.peak"]
    assert_tensors_are_described(process)
    assert process["gpu_memory"][0]["parts"]["cache"] is None
    refused = run(MEMTALLY, "export", "run.db", "--format", "torch-snapshot", "-o", "ours.pickle")
    assert (refused.status, "native CUDA allocator" in refused.err) == (2, True)


@pytest.mark.long
def test_an_allocator_that_is_not_known_gets_a_notice():
    name = script("import torch; print(torch.empty(5, 5, device='cuda').nbytes)")
    printed, process = record_on_standin(name, PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    assert printed == "100\n"
    assert any("an allocator that memtally does not know" in text for text in report()["warnings"])
    assert "torch@cuda:0" not in by_name(process["heaps"])


@pytest.mark.long
def test_a_stripped_allocator_still_has_exact_totals(tmp_path):
    (library,) = Path(CUDA_PYTHON).parents[1].glob("lib/*/site-packages/torch/lib/libc10_cuda.so")
    output("strip", library, "-o", "libc10_cuda.so")
    name = script(f"""
        import ctypes, runpy
        ctypes.CDLL("{library.with_name("libc10.so")}"), ctypes.CDLL("{tmp_path}/libc10_cuda.so")
        runpy.run_path("{CACHE}")
        """)
    printed, process = record_on_standin(name)
    stats, pool = json.loads(printed)["stats"], process["pools"][0]
    assert pool["peak_used_bytes"] == stats["allocated_bytes.all.peak"]
    assert pool["reserved_bytes"] == stats["reserved_bytes.all.peak"]
    assert process["gpu_memory"][0]["parts"]["rounding"] is None


@pytest.mark.long
def test_recordings_that_begin_late_have_roles_and_claim_no_segments():
    name = script("""
        import memtally, torch
        from torch import nn
        for number in range(2):
            with memtally.record(f"{number}.db"):
                model = nn.Linear(512, 512, bias=False, device="cuda")
                model(torch.empty(512, 512, device="cuda")).sum().backward()
                pinned = torch.empty(512, 512, pin_memory=True)
            print(torch.cuda.max_memory_reserved())
        del pinned
        """)
    reserved = output(CUDA_PYTHON, name, PYTHONPATH=str(BUILD / "python")).split()
    for number, knows_segments in enumerate([True, False]):
        process = largest(report(f"{number}.db"))
        assert (
            role_peaks(process, "cuda:0")["parameters"] == role_peaks(process, "cuda:0")["gradients"] == MIB
        )
        assert by_name(process["pools"])["torch"]["reserved_bytes"] == int(reserved[number])
        assert by_name(process["heaps"])["torch-pinned"]["peak_bytes"] == MIB
        assert (process["gpu_memory"][0]["parts"]["rounding"] is not None) == knows_segments


def test_roles_on_the_device():
    printed, process = record_on_standin(WORKLOADS / "torch_roles.py", "--device", "cuda", "--truth")
    truth, found = json.loads(printed), role_peaks(process, "cuda:0")
    assert (found["parameters"], found["gradients"]) == (truth["parameters"], truth["gradients"])
    # Adam counts its steps on the host.
    assert found["optimizer"] + role_peaks(process)["optimizer"] == truth["optimizer"]
    assert found["activations"] + found["inputs"] == truth["activations"]
    assert module_row(process, "blocks.2.1", device="cuda:0")["parameters"] == truth["blocks.2.1"]
    # The backward pass runs on a thread of autograd's, which has no Python frames.
    backward = [buffer for buffer in process["buffers"] if "Backward" in (buffer["op"] or "")]
    line = line_with(".backward()", WORKLOADS / "torch_roles.py")
    assert {buffer["site"] for buffer in backward} == {f"torch_roles.py:{line}"}


@pytest.mark.long
def test_the_size_that_is_said_to_fit_does_and_the_tensors_alone_would_mislead():
    train = (WORKLOADS / "torch_roles.py", "--device", "cuda", "--batch")
    for batch in (1, 2):
        record_on_standin(*train, batch, capture=f"{batch}.db")
    overhead = predict("1=1.db", "2=2.db", "--at", 1)["overhead_bytes"]
    fit = predict("1=1.db", "2=2.db", "--fit", 8192 * MIB - CONTEXT_BYTES + overhead)
    said = json.loads(output(CUDA_PYTHON, *train, fit["size"]))
    assert fit["tensor_peak_bytes"] == pytest.approx(said["allocated"], rel=0.002)
    beyond = (fit["size"] + fit["expandable_size"]) // 2
    assert "OutOfMemoryError" in run(CUDA_PYTHON, *train, beyond).err
    output(CUDA_PYTHON, *train, fit["expandable_size"], PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    reserved = json.loads(output(CUDA_PYTHON, *train, 500))["reserved"]
    assert predict("1=1.db", "2=2.db", "--at", 500)["reserved_bytes"] == pytest.approx(reserved, rel=0.05)


def exhaustion(source, status=1, **env):
    _, process = record_on_standin(
        script(WAIT_FOR_NVML + source), status=status, STANDIN_GPU_MIB="1300", **env
    )
    found = [finding for finding in report()["findings"] if finding["id"] == "failed-device-request"]
    return process["gpu_memory"][0]["out_of_memory"], found[0] if found else None


FRAGMENTING = """
    whole = make(960)
    del whole
    pieces = [make(40) for _ in range(24)]
    del pieces[::2]
    wanted = make(200)
"""


def test_a_fragmented_cache_is_told_from_a_full_one():
    failure, finding = exhaustion(FRAGMENTING)
    assert (failure["cause"], failure["bytes"], failure["op"]) == ("fragmented", 200 * MIB, "aten::empty")
    assert (failure["largest_free_block_bytes"], failure["device_free_bytes"]) == (40 * MIB, 40 * MIB)
    assert (failure["parts"]["tensors"], failure["parts"]["cache"]) == (480 * MIB, 480 * MIB)
    assert f"480 MiB was from make (job.py:{line_with('return torch.empty')})" in finding["evidence"]
    assert "expandable_segments:True" in finding["remedy"]
    last = exported_snapshot()["device_traces"][0][-1]
    assert (last["action"], last["size"], last["device_free"]) == ("oom", 200 * MIB, 40 * MIB)


def test_its_remedy_works_and_a_refusal_that_was_got_over_is_no_finding():
    settings = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    assert exhaustion(FRAGMENTING, status=0, **settings) == (None, None)


LAYERS = """
    model = torch.nn.Sequential(*(torch.nn.Softmax(0) for _ in range(50)))
    model(torch.empty(10 * MIB, device="cuda", requires_grad=True))
"""
CAUSES = {
    "full": (LAYERS, {}, "of activations", "torch.no_grad()"),
    "request": ("    make(5000)", {}, "The request alone", "how its size is computed"),
    "limit": (
        "    torch.cuda.set_per_process_memory_fraction(0.1); kept = make(100), make(100)",
        {},
        "a limit of the program's own",
        "set_per_process_memory_fraction",
    ),
    "other-processes": (
        "    kept = make(200); wait_for_nvml(); make(200)",
        {"STANDIN_FOREIGN_MIB": "700"},
        "Other processes held 700 MiB",
        "another GPU",
    ),
    "unknown": (LAYERS, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, "of activations", "no_grad"),
}


@pytest.mark.parametrize(
    "cause", [c if c == "full" else pytest.param(c, marks=pytest.mark.long) for c in CAUSES]
)
def test_each_cause_of_running_out_has_its_remedy(cause):
    source, env, evidence, remedy = CAUSES[cause]
    failure, finding = exhaustion(source, **env)
    assert failure["cause"] == cause
    assert evidence in finding["evidence"]
    assert remedy in finding["remedy"]
    assert "Out of memory" in output(MEMTALLY, "report", "run.db")


@pytest.mark.long
def test_a_model_that_does_not_fit_is_told_so():
    layers = "(torch.nn.Linear(4096, 4096, device='meta') for _ in range(40))"
    _, finding = exhaustion(f"    torch.nn.Sequential(*{layers}).to_empty(device='cuda')")
    assert "960 MiB of parameters" in finding["evidence"]
    assert "quantize" in finding["remedy"]


@pytest.mark.long
def test_an_error_that_the_program_catches_is_not_urgent():
    failure, finding = exhaustion(
        """
    for mib in (4000, 2000, 500):
        try:
            kept = make(mib)
        except torch.cuda.OutOfMemoryError:
            pass
        """,
        status=0,
    )
    assert (failure["count"], failure["bytes"]) == (2, 2000 * MIB)
    assert "went on" in finding["evidence"]
    assert "Out of memory" not in output(MEMTALLY, "report", "run.db")


@needs("libstandin_bridge.so", "built without the CUDA toolkit")
def test_the_parts_add_up_to_nvidia_smi_and_growth_has_its_line():
    source = f"""
    import ctypes, sys
    runtime = ctypes.CDLL("libcuda.so.1")
    bridge = ctypes.CDLL("{PROGRAMS}/libstandin_bridge.so")
    observer = ctypes.c_void_p.in_dll(runtime, "standin_observer")
    observer.value = ctypes.cast(bridge.tell_cupti, ctypes.c_void_p).value
    runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(64 * MIB))
    elsewhere = torch.empty(MIB, device="cuda:1")
    history = []
    for step in range(40):
        history.append(torch.empty(int(sys.argv[1]) * MIB, dtype=torch.uint8, device="cuda"))
        with torch.profiler.record_function("Optimizer.step#Simulated.step"):
            pass
    wait_for_nvml()
    print(torch.cuda.memory_reserved())
    """
    name = script(WAIT_FOR_NVML + source)
    cupti = {"MEMTALLY_CUPTI": str(PROGRAMS / "double/libcupti.so")}
    printed, process = record_on_standin(name, 3, **cupti)
    first, second = process["gpu_memory"]
    assert (
        first["used_bytes"]
        == int(printed) + 64 * MIB + CONTEXT_BYTES
        == sum(filter(None, first["parts"].values()))
    )
    assert (first["parts"]["other_blocks"], first["parts"]["rest"]) == (64 * MIB, CONTEXT_BYTES)
    assert (first["estimated"], first["capacity_bytes"]) == (False, 8192 * MIB)
    assert second["used_bytes"] == 20 * MIB + CONTEXT_BYTES
    assert by_name(process["heaps"])["torch@cuda:0"]["parent"] == "cuda:0"

    (growth,) = (entry for entry in process["growth"] if entry["heap"] == "torch@cuda:0")
    assert growth["bytes_per_step"] == pytest.approx(3 * MIB, rel=0.1)
    budget = ("check", "run.db", "--heap", "torch@cuda:0", "--max-peak")
    broken = run(MEMTALLY, *budget, "100MiB")
    assert (broken.status, f"job.py:{line_with('history.append')}" in broken.out) == (1, True)
    assert run(MEMTALLY, *budget, "200MiB").status == 0
    changes = json.loads(output(MEMTALLY, "diff", "run.db", "run.db", "--heap", "torch@cuda:0", "--json"))
    assert changes["stacks"] == []
