"""Every process of a job is found and measured, with or without the probe, and so is the job as a whole."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import (
    MEMTALLY,
    MIB,
    ROOT,
    build,
    finish,
    report,
    rows,
    run,
    run_recorded,
    scenario,
    start,
    wait_for,
)
from processes import wait_until

(FAMILY,) = scenario("family")
HOLD = f"{FAMILY} hold 64"
RECORD = [MEMTALLY, "run", "-o", "run.db", "--"]


def unrecorded():
    return [process for process in report()["processes"] if process["not_recorded"]]


def holder_of_64_mib(*command):
    """Records a job in which `family hold 64` runs, until that has been seen, and returns its entry."""
    job = start(MEMTALLY, "run", "-o", "run.db", "--linger", "100", "--", *command)
    try:
        wait_for("started")
        wait_until(lambda: any((process["peak_rss_bytes"] or 0) >= 64 * MIB for process in unrecorded()))
    finally:
        Path("stop").touch()
    assert finish(job)[:2] == (0, "ok\n")
    (holder,) = (process for process in report()["processes"] if (process["peak_rss_bytes"] or 0) >= 64 * MIB)
    assert holder["command"][1:] == ["hold", "64"]
    assert holder["peak_rss_bytes"] < 72 * MIB
    assert holder["ending"] != "left_running"
    return holder


def python(code):
    return sys.executable, "-c", f"import os, subprocess; {code}"


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (python(f"subprocess.run('{HOLD}; true', shell=True, env={{}})"), "environment"),
        (python(f"del os.environ['LD_PRELOAD']; os.system('{HOLD}')"), "taken out of its LD_PRELOAD"),
        (["env", "-i", "sh", "-c", f"(setsid {HOLD} &)"], "environment"),
        ([FAMILY, "raw_exec"], "environment"),
        ([MEMTALLY, "run", "-o", "inner.db", "--", *HOLD.split()], "another memtally run"),
        ([FAMILY, "filtered", *HOLD.split()], "seccomp"),
    ],
    ids=["replaced-environment", "unset-preload", "daemon", "raw-exec", "inner-run", "seccomp"],
)
def test_a_process_without_the_probe_has_its_rss_and_a_reason(command, reason):
    assert reason in holder_of_64_mib(*command)["not_recorded"]


def test_a_seccomp_filter_round_the_whole_job_is_no_reason():
    assert run(FAMILY, "filtered", *RECORD, "ls").status == 0
    assert report()["processes"][0]["allocations"] > 0


def test_the_children_of_a_static_program_are_found():
    record_static = run_recorded(build(ROOT / "tests/programs/scenarios/family.c", "-static"), "spikes", 64)
    assert record_static.status == 0
    parent, *workers = report()["processes"]
    assert [worker["parent_pid"] for worker in workers] == [parent["pid"]] * 4
    assert {process["not_recorded"] for process in [parent, *workers]} == {"it is statically linked"}
    assert all(worker["peak_rss_bytes"] >= 96 * MIB for worker in workers)


def test_a_vfork_child_is_not_billed_its_parents_memory():
    assert run_recorded(FAMILY, "slow_vfork", 64).status == 0
    assert [(process["peak_rss_bytes"] or 0) > 16 * MIB for process in report()["processes"]][1:] in (
        [],
        [False],
    )
    assert report()["peak_pss_bytes"] < 72 * MIB


def test_an_ordinary_job_has_no_unrecorded_process():
    work = "[(subprocess.run('true'), os.system('echo | cat >/dev/null')) for _ in range(50)]"
    assert run_recorded(*python(work)).status == 0
    assert unrecorded() == []


def test_a_child_that_run_was_started_with_is_no_part_of_the_job():
    script = f'{HOLD} >/dev/null 2>&1 & while [ ! -e started ]; do sleep 0.05; done; exec "$@"'
    result = run("sh", "-c", script, "sh", *RECORD, "sleep", "0.1")
    Path("stop").touch()
    assert result.status == 0
    assert [process["command"][0] for process in report()["processes"]] == ["sleep"]


def test_the_kernels_peak_is_the_programs_and_not_its_launchers():
    Path("stop").touch()
    launcher = python("import sys; held = b'x' * (100 << 20); os.execv(sys.argv[1], sys.argv[1:])")
    assert run(*launcher, *RECORD, "env", "-i", FAMILY, "hold", 32).status == 0
    ((kernel,),) = rows("SELECT kernel_peak_rss_bytes FROM raw_run")
    assert 32 * MIB < kernel < 40 * MIB
    peak, is_final = rows("SELECT peak_rss_bytes, peak_rss_is_final FROM raw_process ORDER BY process")[-1]
    assert (peak, is_final) == (pytest.approx(kernel, abs=MIB), True)


@pytest.mark.parametrize(
    ("command", "mebibytes"),
    [
        ([FAMILY, "spikes"], 300),
        (["env", "-i", FAMILY, "spikes"], 300),
        ([FAMILY, "copies"], 300),
        ([FAMILY, "shares"], 150),
        ([FAMILY, "churns"], 100),
    ],
    ids=["spikes", "unrecorded-spikes", "copies", "shares", "churns"],
)
def test_the_jobs_peak_and_its_bound(command, mebibytes):
    assert run_recorded(*command, 100).status == 0
    ((peak, bound),) = rows("SELECT peak_pss_bytes, peak_pss_bound_bytes FROM raw_run")
    assert peak / MIB == pytest.approx(mebibytes, rel=0.05)
    assert bound >= max(peak, mebibytes * MIB)
    if "churns" not in command:
        assert bound / MIB < 1.15 * mebibytes


@pytest.mark.parametrize(
    "sandbox",
    [["unshare", "--pid", "--fork"], ["runsc", "--network=none", "--ignore-cgroups", "do"]],
    ids=["foreign-proc", "gvisor"],
)
def test_rss_is_right_in_a_sandbox(sandbox):
    if not shutil.which(sandbox[0]) or run(*sandbox, "true").status != 0:
        pytest.skip(f"{sandbox[0]} does not work here")
    # What is written under gVisor stays there.
    script = """touch stop; "$0" run -q -o run.db -- "$1" hold 200 >/dev/null
        "$0" query run.db 'SELECT peak_rss_bytes FROM processes'; "$0" check run.db --max-rss 50MiB >&2"""
    result = run(*sandbox, "sh", "-c", script, MEMTALLY, FAMILY)
    assert result.status == 1, result.err
    assert int(result.out.split()[-1]) / MIB == pytest.approx(200, rel=0.1)
