"""Whatever goes wrong, the program finishes, the capture opens, and every loss is reported."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from harness import (
    BUILD,
    MEMTALLY,
    MIB,
    finish,
    folded,
    folded_total,
    output,
    record,
    report,
    run,
    run_recorded,
    scenario,
    start,
    wait_for,
)
from processes import collector_of, live_members, read_line, wait_until

RECORD = [MEMTALLY, "run", "--force", "-o", "run.db", "--"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def start_until_stopped(*prefix):
    """Starts a recording, and waits until some of it is on disk."""
    job = start(*RECORD, *prefix, *scenario("faults", "until_stopped"), TMPDIR=os.getcwd())
    wait_for("started")
    wait_until(lambda: any(process["allocations"] for process in report()["processes"]))
    return job


def assert_cut_short(job, *words):
    summary = report()
    assert not summary["complete"]
    assert any(all(word in warning for word in words) for warning in summary["warnings"])
    assert summary["processes"][-1]["allocations"] > 0
    wait_until(lambda: not live_members(job.pid))
    assert not list(Path().glob("memtally-*"))


def test_the_program_outlives_a_killed_run():
    job = start_until_stopped()
    os.kill(collector_of(job.pid), signal.SIGSTOP)
    job.kill()
    Path("stop").touch()
    assert finish(job).out == "ok\n"
    assert_cut_short(job, "memtally run was killed")


def test_run_ends_as_the_program_does_after_the_collector_was_killed():
    job = start_until_stopped("sh", "-c", '"$@"; exit 7', "sh")
    os.kill(collector_of(job.pid), signal.SIGKILL)
    Path("stop").touch()
    result = finish(job)
    assert result[:2] == (7, "ok\n")
    assert "signal 9" in result.err
    assert_cut_short(job, "collector", "signal 9")


def test_a_stopped_collector_keeps_neither_the_program_nor_run_from_ending():
    job = start_until_stopped()
    os.kill(collector_of(job.pid), signal.SIGSTOP)
    Path("stop").touch()
    result = finish(job)
    assert result[:2] == (0, "ok\n")
    assert "stopped early" in result.err
    assert not report()["complete"]


def test_a_collector_that_is_stuck_for_good_is_given_up():
    job = start_until_stopped()
    # Unlike one that a signal has stopped, a thread that its tracer holds cannot be continued.
    hold = "import ctypes, os, sys; libc = ctypes.CDLL(None); pid = int(sys.argv[1]); "
    hold += "print(libc.ptrace(0x4206, pid, 0, 0) or libc.ptrace(0x4207, pid, 0, 0), flush=True); "
    hold += "sys.stdin.read()"
    tracer = start(sys.executable, "-c", hold, collector_of(job.pid), stdin=subprocess.PIPE)
    is_held = read_line(tracer) == "0\n"
    job.terminate()
    result = finish(job)
    finish(tracer)
    if not is_held:
        pytest.skip("ptrace is not allowed")
    assert result.status == 128 + signal.SIGTERM
    assert "stuck" in result.err


def test_a_collector_that_runs_out_of_memory_keeps_what_it_has():
    program = ["sh", "-c", '"$@"; exit 7', "sh", *scenario("faults", "branch", 23)]
    job = start(
        "prlimit", f"--as={200 * MIB}", *RECORD[:-1], "--all-stacks", "--", *program, TMPDIR=os.getcwd()
    )
    result = finish(job)
    assert result[:2] == (7, "ok\n")
    assert "out of memory" in result.err
    assert_cut_short(job, "out of memory")


def test_stopping_the_whole_job_loses_nothing():
    job = start_until_stopped()
    Path("stop").touch()
    os.killpg(job.pid, signal.SIGSTOP)
    time.sleep(11)
    os.killpg(job.pid, signal.SIGCONT)
    assert finish(job).status == 0
    assert report()["complete"]


def test_processes_killed_at_200_random_moments_keep_their_last_allocation():
    result = run_recorded(*scenario("faults", "killed_children", 200))
    summary = report()
    assert (result.status, summary["complete"]) == (0, True), summary["warnings"]
    processes = {process["pid"]: process for process in summary["processes"]}
    counts = re.findall(r"^child (\d+) (\d+)$", result.err, re.M)
    assert len(counts) == 200
    for pid, leaks in ((int(pid), int(leaks)) for pid, leaks in counts if leaks != "0"):
        # It may have been killed between an allocation and counting it; a thread adds under 1000 bytes.
        assert processes[pid]["leaked_bytes"] // 1000 in (leaks, leaks + 1)
        assert processes[pid]["exit_status"] == 128 + signal.SIGKILL


def test_the_capture_opens_whenever_the_whole_job_is_killed():
    moments = random.Random(1)
    for _ in range(12):
        Path("started").unlink(missing_ok=True)
        job = start(*RECORD, *scenario("faults", "until_stopped"), TMPDIR=os.getcwd())
        wait_for("started")
        time.sleep(moments.uniform(0, 0.4))
        os.killpg(job.pid, signal.SIGKILL)
        finish(job)
        assert not report()["complete"]


def test_256_threads():
    record(*scenario("faults", "threads", 256))
    assert folded_total(folded("temporary"), "site_small") == 256 * 4000


def test_2000_short_children():
    record(*scenario("faults", "children", 2000))
    assert [process["exit_status"] for process in report()["processes"]] == [0] * 2001
    assert folded_total(folded("leaked"), "site_small") == 2000 * 24


@pytest.mark.parametrize("seed", range(4))
def test_a_scribbled_ring(seed):
    assert run_recorded(*scenario("faults", "scribble", seed))[:2] == (0, "ok\n")
    summary = report()
    assert summary["complete"] != bool(summary["warnings"])
    if summary["complete"]:
        assert folded_total(folded("allocations"), "site_small") == 200_000


def test_a_child_without_descriptors_is_listed_as_not_recorded():
    assert run_recorded(*scenario("faults", "no_descriptors", 16))[:2] == (0, "ok\n")
    parent, child = report()["processes"]
    assert parent["not_recorded"] is None
    assert "descriptors" in child["not_recorded"]


@pytest.mark.parametrize("limit", ["--nofile=24", f"--as={400 * MIB}", f"--fsize={MIB}"])
def test_low_limits_on_the_whole_job(limit):
    assert output("prlimit", limit, *RECORD, *scenario("faults", "children", 64)) == "ok\n"
    assert report()["complete"]
    assert folded_total(folded("leaked"), "site_small") == 64 * 24


def test_a_run_with_no_room_for_its_capture_is_refused_before_it_begins():
    result = run("prlimit", f"--fsize={100 << 10}", *RECORD, "echo", "ran")
    assert result[:2] == (125, "")
    assert "free some space" in result.err


@needs_root
def test_a_disk_that_fills_up():
    Path("disk").mkdir()
    if run("unshare", "--mount", "mount", "-t", "tmpfs", "none", "disk").status != 0:
        pytest.skip("cannot mount a tmpfs")
    program = "sleep 0.5; cat /dev/zero >disk/filler 2>&-; $0 children 400; echo finished"
    script = 'mount -t tmpfs -o size=2m none disk; "$@"; status=$?; rm disk/filler; cp disk/* .; exit $status'
    recording = [MEMTALLY, "run", "-o", "disk/run.db", "--", "sh", "-c", program, *scenario("faults")]
    result = run("unshare", "--mount", "sh", "-c", script, "sh", *recording)
    assert result[:2] == (125, "ok\nfinished\n")
    assert "full" in result.err.splitlines()[-1]
    assert not report()["complete"]


@needs_root
def test_a_user_who_is_not_root():
    folder = Path(output("mktemp", "-d", "-p", "/tmp").strip())
    try:
        output("cmake", "--install", BUILD, "--component", "tool", "--prefix", folder)
        output("cp", *scenario("resident"), folder)
        output("chown", "-R", "65534", folder)
        nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", folder / "bin/memtally"]
        output(*nobody, "run", "-o", folder / "run.db", "--", folder / "resident", "large", 64)
        (process,) = report(folder / "run.db")["processes"]
    finally:
        output("rm", "-r", folder)
    assert process["rss"]["heap_live"] == pytest.approx(64 * MIB, abs=MIB)
