"""The memtally module, as the build tree has it."""

import os

import pytest
from harness import BUILD, MEMTALLY, MIB, folded, folded_total, output, record, rows, run, run_recorded
from python_programs import PYTHON, record_script, script


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    monkeypatch.setenv("PATH", f"{MEMTALLY.parent}{os.pathsep}{os.environ['PATH']}")


ANNOTATED = """
    import asyncio, inspect, memtally
    samples, depth = memtally.Counter("samples", units="images"), memtally.Gauge("depth", category="queue")

    @memtally.scope("decorated")
    def load(size):
        "Loads."
        return bytes(size)

    @memtally.scope("generator")
    def batches():
        sent = yield 1
        bytes(5_000_000)
        return sent

    @memtally.scope("task")
    async def task(turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        return turns

    async def both():
        return await asyncio.gather(task(1), task(3))

    for index in range(3):
        with memtally.scope("outer"):
            load(10_000_000)
        samples.add(32)
        depth.set(index)
        memtally.step()
    try:
        with memtally.scope("fails"):
            raise KeyError
    except KeyError:
        pass
    generator = batches()
    next(generator)
    try:
        generator.send("sent")
    except StopIteration as stop:
        print(stop.value, asyncio.run(both()), load.__name__, load.__doc__, inspect.iscoroutinefunction(task))
    """


def test_scopes_steps_and_counters_reach_the_capture():
    process = record_script(ANNOTATED)
    calls = {"outer": 3, "decorated": 3, "fails": 1, "generator": 1, "task": 2}
    assert dict(rows("SELECT name, calls FROM operations WHERE is_phase")) == calls
    megabytes = dict(rows("SELECT name, allocated_bytes / 1000000 FROM operations"))
    assert (megabytes["decorated"], megabytes["generator"], megabytes["outer"]) == (30, 5, 30)
    assert rows("SELECT allocations FROM operations WHERE name IN ('outer', 'decorated')") == [(3,), (3,)]
    assert rows("SELECT number FROM steps") == [(1,), (2,), (3,)]
    counters = {(each["category"], each["name"]): each["value"] for each in process["counters"]}
    assert counters == {("python", "samples"): 96, ("queue", "depth"): 2}
    assert folded_total(folded("op-time"), "<module>;outer") > 0


def test_threads_that_share_a_scope_each_end_their_own():
    record_script("""
        import memtally, threading
        shared, entered, left = memtally.scope("shared"), threading.Event(), threading.Event()

        def second():
            with shared:
                entered.set()
                left.wait()
                bytes(7_000_000)

        thread = threading.Thread(target=second)
        with shared:
            thread.start()
            entered.wait()
        bytes(20_000_000)
        left.set()
        thread.join()
        """)
    assert rows("SELECT calls, allocated_bytes / 1000000 FROM operations") == [(2, 7)]


def test_the_program_does_the_same_when_it_is_not_recorded():
    name = script(ANNOTATED + "print(memtally.is_recorded())")
    assert output(PYTHON, name) == "sent [1, 3] load Loads. True\nFalse\n"
    assert run_recorded(PYTHON, name).out == "sent [1, 3] load Loads. True\nTrue\n"


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("scope(print)", "TypeError: a scope needs a name"),
        ("scope('')", "ValueError: a scope's name must not be empty"),
        ("scope(3)", "TypeError: a scope's name must be a str"),
        ("Counter('n', units='MB/s')", "ValueError: a counter's units may use only"),
        ("Counter('n').add(0.5)", "TypeError: 'float' object cannot be interpreted as an integer"),
        ("Gauge('n').set(2**63)", "OverflowError: a counter holds 64 bits"),
        ("read('missing.db')", "CaptureError: "),
    ],
)
def test_a_wrong_call_is_refused_even_when_not_recorded(call, error):
    assert error in run(PYTHON, "-c", f"import memtally; memtally.{call}").err.splitlines()[-1]


def test_snapshots_see_memory_become_resident():
    source = """
        import memtally
        before = memtally.snapshot()
        kept = b"x" * (64 << 20)
        after = memtally.snapshot()
        print((after - before).rss_bytes, (before - after).vm_bytes, after.peak_rss_bytes)
        """
    rss, vm, peak = map(int, output(PYTHON, script(source)).split())
    assert 63 * MIB <= rss <= 68 * MIB
    assert vm <= -64 * MIB
    assert peak >= rss


def test_captures_can_be_read_and_queried():
    process = record(PYTHON, "-c", "kept = bytes(30_000_000)")
    source = """
        import memtally, pathlib
        report = memtally.read(pathlib.Path("run.db"))
        (process,) = report["processes"]
        print(process["peak_bytes"], memtally.query("run.db", "SELECT peak_bytes FROM processes"))
        print("memtally", memtally.__version__)
        """
    peak = process["peak_bytes"]
    assert output(PYTHON, script(source)) == f"{peak} [{{'peak_bytes': {peak}}}]\n" + output(
        MEMTALLY, "--version"
    )
