"""Whatever goes wrong, the program finishes, the capture opens, and every loss is reported."""

import os
import random
import re
import signal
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

RECORD = [MEMTALLY, "run", "--force", "-o", "run.db", "--"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def start_until_stopped():
    """Starts a recording, and waits until some of it is on disk."""
    collector = start(*RECORD, *scenario("faults", "until_stopped"), TMPDIR=os.getcwd())
    wait_for("started")
    while not any(process["allocations"] for process in report()["processes"]):
        time.sleep(0.05)
    return collector


def test_a_killed_collector_leaves_a_capture_that_says_so():
    collector = start_until_stopped()
    collector.kill()
    Path("stop").touch()
    assert finish(collector).out == "ok\n"
    summary = report()
    assert not summary["complete"]
    assert summary["warnings"]
    assert summary["processes"][0]["allocations"] > 0


def test_the_program_outlives_a_stopped_collector():
    collector = start_until_stopped()
    collector.send_signal(signal.SIGSTOP)
    Path("stop").touch()
    assert collector.stdout.readline() == "ok\n"
    collector.send_signal(signal.SIGCONT)
    assert "stopped early" in finish(collector).err
    assert not report()["complete"]


def test_stopping_the_whole_job_loses_nothing():
    collector = start_until_stopped()
    Path("stop").touch()
    os.killpg(collector.pid, signal.SIGSTOP)
    time.sleep(11)
    os.killpg(collector.pid, signal.SIGCONT)
    assert finish(collector).status == 0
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
