"""Python's small objects are estimated by line and type, and its cycle collector is noticed."""

import pytest
from harness import MEMTALLY, MIB, folded, folded_total, output, report, rows, run_recorded
from python_programs import PYTHON, record_script, script

KEEPER = """
    import os, sys
    class Point:
        __slots__ = "x", "y", "z"
    def names():
        return [f"{number:0200d}" for number in range(200_000)]
    def points():
        return [Point() for _ in range(500_000)]
    kept = names(), points()
    print(*(sum(map(sys.getsizeof, each)) for each in kept), flush=True)
    os._exit(0)"""


def require_pymalloc():
    if output(PYTHON, "-c", "import sys; print(sys.abiflags)") != "\n":
        pytest.skip("a free-threaded build has mimalloc in place of pymalloc")


@pytest.mark.parametrize("options", [[], ["-X", "dev"]], ids=["plain", "dev"])
def test_the_bytes_of_each_line_and_type_are_close_to_pythons_own(options):
    if options:
        require_pymalloc()
    result = run_recorded(PYTHON, *options, script(KEEPER))
    assert result.status == 0, result.err
    leaked = output(
        MEMTALLY, "export", "run.db", "--format", "folded", "--metric", "leaked", "--heap", "python"
    )
    if options:
        # Debug hooks pad each block, and hide its type.
        assert 1 < folded_total(leaked, "names") / int(result.out.split()[0]) * 1.15 < 1.5
        return
    for frames, truth in zip(
        ["names;[objects: str]", "points;[objects: Point]"], result.out.split(), strict=True
    ):
        assert folded_total(leaked, frames) == pytest.approx(int(truth), rel=0.25)
        assert folded_total(folded("leaked"), frames) == folded_total(leaked, frames)
    assert "~" in next(
        line for line in output(MEMTALLY, "report", "run.db").splitlines() if "[objects: str]" in line
    )


def test_the_hosts_total_counts_arenas_and_so_does_not_depend_on_the_samples():
    require_pymalloc()
    peaks = [record_script(KEEPER, PYTHONHASHSEED="0")["peak_bytes"] for _ in range(3)]
    assert sorted(peaks)[1] - min(peaks) < MIB / 8
    assert rows("SELECT sum(peak_bytes) FROM stacks") == [(peaks[-1],)]


def test_tracemalloc_can_start_and_stop_on_top():
    source = """
        import tracemalloc
        def churn():
            return [str(number) for number in range(300_000)]
        early = churn()
        tracemalloc.start()
        kept = churn()
        assert tracemalloc.get_traced_memory()[0] > 10_000_000
        tracemalloc.stop()
        del early, kept"""
    record_script(source)
    assert folded_total(folded("peak"), "churn") > 20 * MIB
    assert folded_total(folded("leaked"), "churn") < MIB


def test_cycles_are_told_from_memory_that_is_freed_at_once():
    source = """
        import gc, sys
        def request():
            state = [b"s" * (20 << 20)]
            if sys.argv[1] == "cycle":
                state.append(state)
        gc.disable()
        for number in range(1, 31):
            request()
            if number % 5 == 0:
                gc.collect()"""
    record_script(source, "cycle")
    found = {finding["id"]: finding["evidence"] for finding in report()["findings"]}
    assert "Up to 100 MiB" in found["reference-cycles"] and "request (job.py:3)" in found["reference-cycles"]
    record_script(source, "none")
    assert report()["findings"] == []


def test_an_array_in_place_of_objects_ends_the_copying():
    source = """
        import array, multiprocessing, sys, time
        def load():
            numbers = range(1000, 2_000_000)
            return array.array("q", numbers) if sys.argv[1] == "array" else list(numbers)
        def epoch():
            max(table)
            time.sleep(0.5)
        table = load()
        workers = [multiprocessing.get_context("fork").Process(target=epoch) for _ in range(3)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]"""
    record_script(source, "list")
    before = report()
    [finding] = [each for each in before["findings"] if each["id"] == "copy-on-write"]
    assert "3 forked workers" in finding["evidence"] and "load (job.py:4)" in finding["evidence"]
    assert "array" in finding["remedy"]
    record_script(source, "array")
    assert report()["findings"] == [] and report()["peak_pss_bytes"] < before["peak_pss_bytes"] / 2
