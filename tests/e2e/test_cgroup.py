"""After a kill for lack of memory, the capture says what was live and how the cgroup's total was made up."""

import os
import signal
from pathlib import Path

import pytest
from harness import (
    MEMTALLY,
    MIB,
    finish,
    folded,
    folded_total,
    output,
    report,
    rows,
    run,
    scenario,
    start,
    wait_for,
)
from processes import collector_of, wait_until

RECORD = [MEMTALLY, "run", "-o", "run.db", "--"]


@pytest.fixture
def small_cgroup():
    """A new control group inside this process's own, limited to 128 MiB."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent = "memory" + groups["memory"] if "memory" in groups else "." + groups[""]
    group = Path("/sys/fs/cgroup", parent, f"memtally-test-{os.getpid()}")
    try:
        group.mkdir()
        (group / ("memory.limit_in_bytes" if "memory" in groups else "memory.max")).write_text(str(128 * MIB))
    except OSError as error:
        run("rmdir", group)
        pytest.skip(f"cannot make a memory cgroup: {error}")
    yield group
    wait_until(lambda: not (group / "cgroup.procs").read_text())
    group.rmdir()


def start_in(group, *command):
    return start("sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh", *command)


def last_reading():
    """The cgroup's total, its anonymous memory and its kills."""
    ((current, kills),) = rows("SELECT current_bytes, oom_kills FROM raw_cgroup")
    stat = dict(rows("SELECT name, value FROM raw_cgroup_stat"))
    return current, stat.get("anon", stat.get("total_rss")), kills


def test_an_out_of_memory_kill_leads_the_report(small_cgroup):
    assert finish(start_in(small_cgroup, *RECORD, *scenario("faults", "exhaust", 2))).status == 137
    summary = report()
    (process,) = summary["processes"]
    assert process["oom_killed"]
    assert summary["captures"][0]["memory_limit_bytes"] == 128 * MIB
    assert folded_total(folded("leaked"), "site_greedy") > 90 * MIB
    assert "128 MiB" in "\n".join(output(MEMTALLY, "report", "run.db").splitlines()[:8])
    current, anonymous, kills = last_reading()
    assert (current > 90 * MIB, anonymous > 80 * MIB, kills) == (True, True, 1)


def test_what_was_live_survives_a_kill_of_the_whole_cgroup(small_cgroup):
    job = start_in(small_cgroup, *RECORD, *scenario("family", "hold", 90))
    wait_for("started")
    wait_until(lambda: any((process["peak_rss_bytes"] or 0) > 90 * MIB for process in report()["processes"]))
    os.killpg(job.pid, signal.SIGKILL)
    finish(job)
    summary = report()
    assert not summary["complete"]
    assert summary["captures"][0]["memory_limit_bytes"] == 128 * MIB
    current, anonymous, kills = last_reading()
    assert (current >= anonymous > 85 * MIB, kills) == (True, 0)


def test_a_collector_that_fills_the_cgroup_dies_before_a_larger_program(small_cgroup):
    program = '"$0" hold 64 & until [ -e started ]; do sleep 0.05; done; "$1" branch 21; touch stop; wait $!'
    command = ["sh", "-c", program, *scenario("family"), *scenario("faults")]
    job = start_in(small_cgroup, *RECORD[:-1], "--all-stacks", "--", *command)
    result = finish(job)
    assert result[:2] == (0, "ok\nok\n")
    assert "collector for lack of memory" in result.err
    assert not report()["complete"]


def test_a_kill_of_the_program_is_recorded_after_the_collector_has_died(small_cgroup):
    program = 'while [ ! -e go ]; do sleep 0.05; done; exec "$@"'
    job = start_in(small_cgroup, *RECORD, "sh", "-c", program, "sh", *scenario("faults", "exhaust", 2))
    wait_until(lambda: run(MEMTALLY, "query", "run.db", "SELECT pid FROM raw_process").out.count("\n") > 1)
    os.kill(collector_of(job.pid), signal.SIGKILL)
    Path("go").touch()
    result = finish(job)
    assert result.status == 137
    assert "the program was killed for lack of memory" in result.err
    assert report()["processes"][0]["oom_killed"]
