"""PyTorch's tensors, operations and steps. The truth is torch.profiler."""

import json
from pathlib import Path

import pytest
from harness import (
    BUILD,
    MEMTALLY,
    MIB,
    WORKLOADS,
    folded,
    folded_total,
    largest,
    output,
    record,
    report,
    rows,
    run,
    run_recorded,
)
from python_programs import (
    PYTHON,
    kinds,
    line_with,
    record_script,
    require,
    require_downloads,
    script,
    unexpected_warnings,
)

TRAIN = WORKLOADS / "torch_train.py"


@pytest.fixture(autouse=True)
def torch():
    require("torch")


def grown_bytes(process, frame_ending=""):
    entries = process["growth"]
    return sum(e["bytes"] for e in entries if any(frame.endswith(frame_ending) for frame in e["stack"]))


def described_share(buffers):
    described = (b for b in buffers if b["dtype"] and b["shape"] is not None and b["op"] and b["site"])
    return sum(b["bytes"] for b in described) / sum(b["bytes"] for b in buffers)


@pytest.mark.parametrize("options", [(), ("--sample", "4MiB")], ids=["exact", "sampled"])
def test_tensors_have_the_operation_that_was_called(options):
    process = record_script(
        """
        import copy, threading, torch
        x = torch.ones(64, 1024, requires_grad=True)
        active = torch.relu(x)
        half = x.to(torch.bfloat16)
        transposed = torch.empty_like(x.detach().t())
        indices = torch.argsort(x.detach()[:32])
        grown = torch.empty(0, dtype=torch.int32).resize_(300, 200)
        (active * 2).sum().backward()
        kept = []
        thread = threading.Thread(target=lambda: kept.append(torch.zeros(500, 100, dtype=torch.float64)))
        thread.start(), thread.join()
        torch.save(torch.ones(7, 9000, dtype=torch.int16), "saved.pt")
        loaded = torch.load("saved.pt", weights_only=True)
        original = torch.ones(11, 9000, dtype=torch.float16)
        twin = copy.deepcopy(original)
        try:
            torch.empty(1 << 60, dtype=torch.uint8)
        except RuntimeError:
            last = torch.full((4096, 4096), 1, dtype=torch.uint8)
        """,
        options=options,
    )
    assert kinds(process["buffers"], 100_000) == {
        ("f32", (64, 1024), "aten::ones"),
        ("f32", (64, 1024), "aten::relu"),
        ("bf16", (64, 1024), "aten::to"),
        ("f32", (1024, 64), "aten::empty_like"),
        ("i64", (32, 1024), "aten::argsort"),
        ("i32", (300, 200), "aten::resize_"),
        ("f32", (64, 1024), "ReluBackward0"),
        ("f64", (500, 100), "aten::zeros"),
        ("i16", (7, 9000), None),
        ("f16", (11, 9000), "aten::ones"),
        ("f16", (11, 9000), None),
        ("u8", (4096, 4096), "aten::full"),
    }
    (relu,) = (buffer for buffer in process["buffers"] if buffer["op"] == "aten::relu")
    assert (relu["bytes"], relu["site"]) == (64 * 1024 * 4, f"job.py:{line_with('torch.relu')}")


def test_the_peak_and_the_calls_are_those_of_torch_profiler():
    name = script(f"""
        import collections, json, sys, torch
        sys.path.insert(0, "{WORKLOADS}")
        import torch_train
        if len(sys.argv) == 1:
            torch_train.main(steps=2)
            sys.exit()
        with torch.profiler.profile(profile_memory=True) as profile:
            torch_train.main(steps=2)
        profile.export_chrome_trace("trace.json")
        events = json.load(open("trace.json"))["traceEvents"]
        peak = max(event["args"]["Total Allocated"] for event in events if event["name"] == "[memory]")
        json.dump([peak, collections.Counter(event["name"] for event in events)], open("truth.json", "w"))
        """)
    output(PYTHON, "-B", name, "--profile")
    peak, calls = json.loads(Path("truth.json").read_text())
    buffers = record(PYTHON, "-B", name)["buffers"]
    # The profiler starts after the imports, which leave a few small tensors and arrays.
    assert 0 <= sum(buffer["bytes"] for buffer in buffers) - peak < 64 * 1024
    ours = dict(rows("SELECT name, calls FROM operations"))
    for operation in (
        "aten::relu",
        "aten::layer_norm",
        "aten::linear",
        "AddmmBackward0",
        "Optimizer.step#Adam.step",
    ):
        assert ours[operation] == calls[operation] > 0, operation
    assert "aten::clamp_min" in calls
    assert "aten::clamp_min" not in ours


def test_the_leaking_line_is_named_and_rss_is_explained():
    process = record(PYTHON, TRAIN)
    assert unexpected_warnings() == []
    assert described_share(process["buffers"]) >= 0.99
    blamed = grown_bytes(process, f"{TRAIN.name}:{line_with('what leaks', TRAIN)})")
    assert blamed >= 200 * MIB
    assert grown_bytes(process) - blamed <= 8 * MIB
    assert rows("SELECT count(*) FROM steps") == [(10,)]
    rss = process["rss"]
    assert rss["heap_live"] >= 300 * MIB
    assert 0.95 <= (rss["total"] - rss["untracked"]) / process["peak_rss_bytes"] <= 1.02
    assert f"{TRAIN.name}:" in output(MEMTALLY, "report", "run.db")
    assert Path("run.db").stat().st_size < 5e6


def test_a_healthy_run_has_no_growth():
    assert grown_bytes(record(PYTHON, TRAIN, "--no-leak")) <= 8 * MIB


def test_ranges_custom_functions_checkpoints_and_wrapped_optimizers():
    source = """
        import torch
        from torch.utils.checkpoint import checkpoint
        class Double(torch.autograd.Function):
            forward = staticmethod(lambda context, x: x * 2)
            backward = staticmethod(lambda context, gradient: gradient * 2)
        class Wrapper(torch.optim.Optimizer):
            def __init__(self, parameters):
                super().__init__(parameters, {})
                self.inner = torch.optim.SGD(parameters, lr=0.1)
            def step(self):
                self.inner.step()
        torch.manual_seed(0)
        weight = torch.randn(8, requires_grad=True)
        optimizer = Wrapper([weight])
        for _ in range(3):
            with torch.profiler.record_function("forward"):
                loss = checkpoint(torch.sin, Double.apply(weight), use_reentrant=True).sum()
            loss.backward()
            optimizer.step()
        print(weight.tolist())
        """
    result = run_recorded(PYTHON, script(source))
    assert (result.status, result.out) == (0, output(PYTHON, "job.py"))
    assert unexpected_warnings() == []
    operations = {
        name: (is_phase, calls)
        for name, is_phase, calls in rows("SELECT name, is_phase, calls FROM operations")
    }
    assert operations["forward"] == operations["Double"] == (1, 3)
    assert operations["aten::mul"] == operations["DoubleBackward"] == operations["SinBackward0"] == (0, 3)
    assert operations.get("detach", (0,))[0] == 0
    assert rows("SELECT count(*) FROM steps") == [(3,)]


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_data_loader_workers_have_their_own_tensors(start_method):
    source = f"""
        import torch
        from torch.utils.data import DataLoader, Dataset
        class Cached(Dataset):
            cache = []
            def __len__(self):
                return 16
            def __getitem__(self, index):
                self.cache.append(torch.rand(3, 224, 224))
                return self.cache[-1].mean()
        if __name__ == "__main__":
            loader = DataLoader(Cached(), 2, num_workers=2, multiprocessing_context="{start_method}")
            assert len(list(loader)) == 8
        """
    record(PYTHON, script(source))
    images = [
        (buffer["count"], buffer["dtype"], buffer["op"], buffer["site"])
        for process in report()["processes"]
        for buffer in process["buffers"]
        if buffer["shape"] == [3, 224, 224]
    ]
    assert images == [(8, "f32", "aten::rand", f"job.py:{line_with('torch.rand')}")] * 2


def test_the_leaking_rank_of_a_torchrun_job_stands_out():
    name = script("""
        import torch, torch.distributed as dist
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
        """)
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    result = run(
        *torchrun, *loopback, MEMTALLY, "run", "-o", "rank%r.db", "--", PYTHON, name, GLOO_SOCKET_IFNAME="lo"
    )
    assert result.status == 0, result.err

    healthy, leaky = (largest(report(f"rank{rank}.db")) for rank in (0, 1))
    assert grown_bytes(healthy) <= 8 * MIB
    assert grown_bytes(leaky, f"job.py:{line_with('history.append')})") >= 80 * MIB
    job = report("rank0.db", "rank1.db")
    assert job["complete"]
    assert [(each["rank"], each["stands_out"]) for each in job["captures"]] == [(0, False), (1, True)]
    text = " ".join(output(MEMTALLY, "report", "rank0.db", "rank1.db").split())
    assert "rank 1 stands out" in text
    assert f"job.py:{line_with('history.append')}" in text


def test_a_worker_that_torchrun_restarts_keeps_the_capture_of_its_failure():
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--max-restarts=1", "--no-python"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    worker = ["sh", "-c", "test $TORCHELASTIC_RESTART_COUNT = 1 || exit 3"]
    result = run(*torchrun, *loopback, MEMTALLY, "run", "-o", "rank%r.db", "--", *worker)
    assert result.status == 0, result.err
    statuses = {path.name: rows("SELECT exit_status FROM processes", path) for path in Path().glob("rank*")}
    assert statuses == {"rank0.db": [(3,)], "rank0.restart1.db": [(0,)]}


def test_a_scope_includes_the_operations_and_pytorchs_own_phases_inside_it(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    record_script("""
        import memtally, torch
        weights = torch.nn.Parameter(torch.ones(4 << 20))
        optimizer = torch.optim.SGD([weights], lr=0.1, momentum=0.9)
        with memtally.scope("gradient"):
            weights.grad = torch.ones(4 << 20)
        with memtally.scope("update"):
            optimizer.step()
        """)
    mib = dict(rows("SELECT name, allocated_bytes >> 20 FROM operations"))
    assert (mib["gradient"], mib["update"], mib["aten::ones"]) == (16, 16, 32)


def test_a_real_model_through_transformers():
    require("transformers")
    require_downloads()
    source = """
        import torch, transformers
        name = "distilbert/distilgpt2"
        model = transformers.AutoModelForCausalLM.from_pretrained(name)
        tokens = transformers.AutoTokenizer.from_pretrained(name)("Memory is", return_tensors="pt").input_ids
        print(model.generate(tokens, max_new_tokens=8, do_sample=False).tolist())
        model(tokens.repeat(2, 16), labels=tokens.repeat(2, 16)).loss.backward()
        print(sum(parameter.grad.nbytes for parameter in model.parameters()))
        """
    expected = output(PYTHON, script(source))
    result = run_recorded(PYTHON, "job.py")
    assert (result.status, result.out) == (0, expected)
    (process,) = (each for each in report()["processes"] if each["buffers"])
    assert described_share(process["buffers"]) >= 0.99
    gradients = sum(buffer["bytes"] for buffer in process["buffers"] if "Backward" in (buffer["op"] or ""))
    assert gradients >= 0.95 * int(expected.split()[-1])


def test_python_that_runs_inside_an_operation_keeps_its_own_stack():
    """The frames outside an operation are read only once, though a hook inside it may switch greenlets."""
    require("greenlet")
    record_script("""
        import greenlet, torch
        x = torch.ones(1000, requires_grad=True)

        def elsewhere():
            while True:
                bytearray(70_001)
                main.switch()

        def pack(tensor):
            bytearray(50_001)
            other.switch()
            return tensor

        def one():
            x.tanh()

        def two():
            x.tanh()

        main, other = greenlet.getcurrent(), greenlet.greenlet(elsewhere)
        with torch.autograd.graph.saved_tensors_hooks(pack, lambda tensor: tensor):
            for _ in range(300):
                one()
                two()
                any(map(lambda _: two(), "."))
        """)
    allocated = folded("allocated")
    assert folded_total(allocated, "elsewhere") == pytest.approx(900 * 70_002, rel=0.1)
    assert folded_total(allocated, "one;pack") == pytest.approx(300 * 50_002, rel=0.1)
    results = [folded_total(allocated, f"{caller};c10::alloc_cpu") for caller in ("one", "two", "<lambda>")]
    assert results == [300 * 4000, 600 * 4000, 300 * 4000]
    assert folded_total(allocated, "builtin_any;c10::alloc_cpu") == 300 * 4000
