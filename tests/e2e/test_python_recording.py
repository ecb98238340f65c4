"""memtally.record() and the pytest plugin, in processes that memtally did not start."""

import json
import sys
from pathlib import Path

from harness import BUILD, MIB, folded, folded_total, output, report, run, run_recorded
from python_programs import PYTHON, line_with, script

MODULE = {"PYTHONPATH": str(BUILD / "python")}


def results(source):
    return [json.loads(line) for line in output(PYTHON, script(source), **MODULE).splitlines()]


def test_a_block_gives_its_capture_and_figures():
    source = """
        import json, memtally, os, threading
        def work():
            temporary = bytearray(30 << 20)
            kept.append(bytearray(10 << 20))
        kept, before = [], bytearray(b"x") * (200 << 20)
        del before
        for path in "run.db", None:
            old = bytearray(5 << 20)
            with memtally.record(path) as recording:
                del old
                thread = threading.Thread(target=work)
                thread.start(), thread.join()
                assert memtally.is_recorded()
            assert not memtally.is_recorded() and recording.path.exists()
            print(json.dumps([recording.peak_bytes, recording.live_bytes, recording.peak_rss_bytes]))
        assert "job.py:3" in recording.report() and "<html" in recording.html()
        recording.check(max_peak=" 50 mib ", max_leaked=20e6)
        try:
            recording.check(max_peak=20 << 20)
        except memtally.BudgetError as error:
            print(json.dumps(str(error)))
        temporary = recording.path
        del recording
        assert not temporary.exists()
        try:
            os.wait()
        except ChildProcessError:
            print('"no child"')
        """
    *figures, failure, last = results(source)
    for peak, live, rss in figures:
        assert (peak // MIB, live // MIB) == (40, 10) and 40 * MIB < rss < 120 * MIB
    assert "job.py:3" in failure and last == "no child" and len(figures) == 2
    assert folded_total(folded("peak"), "work") // MIB == 40


def test_sampling_does_not_linger_into_an_exact_recording():
    source = """
        import memtally
        for sample in "1GiB", None, "1GiB", None:
            with memtally.record(sample=sample) as recording:
                kept = [bytes(1000) for _ in range(50)]
            print(recording.allocations // 10 * 10)
        """
    assert results(source)[1::2] == [50, 50]


def test_a_fork_an_exception_and_tracemalloc_are_no_trouble():
    source = """
        import memtally, os, tracemalloc
        try:
            with memtally.record("run.db") as recording:
                if child := os.fork():
                    os.waitpid(child, 0)
                    tracemalloc.start()
                kept = bytearray(3 << 20 if child else 7 << 20)
                raise KeyError
        except KeyError:
            assert [str(n) for n in range(100_000)]
            tracemalloc.stop()
        if child:
            with memtally.record() as again:
                kept = [str(n) * 9 for n in range(100_000)]
            print(again.live_bytes)
        """
    assert results(source)[0] > 5 * MIB
    assert [process["peak_bytes"] // MIB for process in report()["processes"]] == [3, 7]


def test_the_program_keeps_its_children_and_its_files():
    source = """
        import ctypes, json, memtally, os, time
        for adopts_orphans in 0, 1:
            ctypes.CDLL(None).prctl(36, adopts_orphans)  # PR_SET_CHILD_SUBREAPER
            with memtally.record():
                if not (child := os.fork()):
                    time.sleep(0.1)
                    os._exit(7)
                assert os.wait() == (child, 7 << 8)
            assert open(f"/proc/self/task/{os.getpid()}/children").read() == ""
        assert len(os.listdir("/proc/self/fd")) == 4
        try:
            with memtally.record():
                os.closerange(3, 100)
                files = [open(f"{number}.txt", "w") for number in range(8)]
        except memtally.CaptureError as error:
            print(json.dumps(str(error)))
        for file in files:
            file.write("its own")
            file.close()
        """
    assert "closed memtally's file descriptors" in results(source)[0]
    assert [path.read_text() for path in Path().glob("?.txt")] == ["its own"] * 8


def test_a_budget_is_checked_whatever_the_program_does_to_its_children():
    source = """
        import memtally, signal, subprocess
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        subprocess.run = subprocess.Popen = None
        with memtally.record() as recording:
            bytearray(10 << 20)
        recording.check(max_peak="11MiB")
        for limit, error in ("1MiB", memtally.BudgetError), ("much", memtally.CaptureError):
            try:
                recording.check(max_peak=limit)
            except error:
                print("true")
        """
    assert results(source) == [True, True]


def test_a_small_leak_of_small_objects_gets_a_steady_verdict():
    source = """
        import json, memtally
        kept = []
        for _ in range(8):
            with memtally.record() as recording:
                kept.append([bytes(100) for _ in range(3000)])
            try:
                recording.check(max_leaked="200KiB")
            except memtally.BudgetError as error:
                print(json.dumps([recording.peak_bytes, recording.live_bytes, str(error)]))
        """
    found = results(source)
    # The objects have 133 bytes each. The bounds are five times the error of their estimate.
    assert len(found) == 8
    for peak, live, failure in found:
        assert 280_000 < live <= peak < 580_000 and "never freed is an estimated" in failure


def test_misuse_is_an_error_that_names_the_cause():
    source = """
        import json, memtally
        def say(action):
            try:
                action()
            except (memtally.CaptureError, TypeError) as error:
                print(json.dumps(str(error)))
        open("old.db", "w").write("precious")
        say(memtally.record("old.db").__enter__)
        say(memtally.record(sample="often").__enter__)
        with memtally.record("run.db") as outer:
            say(memtally.record("old.db", force=True).__enter__)
            say(lambda: outer.peak_bytes)
            kept = bytearray(9 << 20)
        say(outer.__enter__)
        say(lambda: outer.check(max_peek=1))
        say(lambda: outer.check(max_peak="much"))
        say(lambda: outer.check(max_peak=[1, 2]))
        print(outer.live_bytes >> 20)
        """
    *errors, live = results(source)
    causes = ["old.db", "not a size", "recorded already", "has ended", "only once", "max_peak?", "not a size"]
    causes.append("must be a size")
    assert [cause in error for cause, error in zip(causes, errors, strict=True)] == [True] * 8, errors
    assert live == 9 and Path("old.db").read_text() == "precious"

    result = run_recorded(PYTHON, "-c", "import memtally; memtally.record().__enter__()", **MODULE)
    assert "recorded already" in result.err and report()["complete"]


TESTS = """
    import pytest, unittest
    kept = []

    def hog():
        return b"x" * (80 << 20)

    @pytest.fixture
    def large():
        return b"y" * (90 << 20)

    def test_unmarked():
        hog()

    @pytest.mark.memtally(max_peak="50MiB")
    def test_over():
        hog()

    @pytest.mark.memtally(max_peak=" 50 mib", max_leaked=0, max_rss="1GiB", max_growth=0)
    @pytest.mark.parametrize("name", ["a/b%", "a b%"])
    def test_within(large, name, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        cycle = [b"x" * (10 << 20)]
        cycle.append(cycle)

    @pytest.mark.memtally(max_peak="1GiB", max_leaked="1MiB")
    class TestLeaks(unittest.TestCase):
        def test_leak(self):
            kept.append(bytearray(3 << 20))

        @pytest.mark.memtally(max_leaked="5MiB")
        def test_allowed(self):
            kept.append(bytes(3 << 20))

    @pytest.mark.memtally(max_peak=1)
    def test_own_failure():
        assert not hog(), "its own words"

    @pytest.mark.memtally(max_peek="50MiB")
    def test_misspelt():
        pass

    @pytest.mark.memtally(max_peak="plenty")
    def test_no_size():
        pass
    """


def run_pytest(*arguments):
    words = (
        "-p",
        "memtally.pytest_plugin",
        "-p",
        "no:cacheprovider",
        "--strict-markers",
        "-rfE",
        "--tb=short",
    )
    return run(sys.executable, "-m", "pytest", *words, *arguments, **MODULE).out


def test_the_marker_under_xdist():
    name = script(TESTS, "test_job.py")
    said = run_pytest(name, "-n", "2", "--memtally-dir", "kept")
    assert "4 failed, 4 passed, 1 error" in said, said
    for test in "test_over", "test_leak", "test_own_failure", "test_misspelt", "test_no_size":
        assert f"::{test}" in said
    for source in "(80 << 20)", "bytearray(3":
        assert f"test_job.py:{line_with(source, name)})" in said
    assert "its own words" in said and "did you mean max_peak?" in said and "'plenty' is not a size" in said
    assert len(list(Path("kept").glob("test_within*.db"))) == 2


def test_unmarked_tests_never_meet_the_probe():
    source = """
        def test_plain():
            assert "libmemtally_probe" not in open("/proc/self/maps").read()
        """
    assert "1 passed" in run_pytest(script(source, "test_job.py"))
