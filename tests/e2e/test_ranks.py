"""One capture per rank under mpirun, and one report over them."""

import shlex
import shutil
import socket
from pathlib import Path

import pytest
from harness import MEMTALLY, ROOT, build, folded_total, output, record, report, run

LEAK = 200 * (64 << 10)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI's mpirun")
def test_the_rank_that_leaks_stands_out():
    service = build(ROOT / "tests/programs/specimens/service.cpp")
    mpirun = "mpirun --allow-run-as-root --oversubscribe --mca oob_tcp_if_include lo -n 4".split()
    result = run(*mpirun, MEMTALLY, "run", "-o", "%h-%r.db", "--", service, LEAKY_RANK="2")
    assert (result.status, result.out) == (0, "ok\n" * 4), result.err
    captures = sorted(Path().glob("*.db"), reverse=True)
    assert [path.name for path in captures] == [f"{socket.gethostname()}-{rank}.db" for rank in (3, 2, 1, 0)]

    job = report(*captures)
    assert [(each["rank"], each["stands_out"]) for each in job["captures"]] == [(r, r == 2) for r in range(4)]
    assert [bool(process["growth"]) for process in job["processes"]] == [False, False, True, False]
    assert (
        job["findings"][0]["id"] == "rank-stands-out" and "remember_request" in job["findings"][0]["evidence"]
    )
    advised = shlex.split(job["findings"][0]["remedy"].split(": memtally ")[1])
    assert "remember_request" in output(MEMTALLY, *advised)
    assert job["peak_pss_bytes"] > 4 * (10 << 20)

    text = output(MEMTALLY, "report", *captures)
    assert "rank 2 stands out" in text and "median" in text and "Details are for service (rank 2" in text
    leaked = output(MEMTALLY, "export", *captures, "--format", "folded", "--metric", "leaked")
    assert (folded_total(leaked, "remember_request"), folded_total(leaked, "forget_config")) == (LEAK, 12000)

    status, out, _ = run(MEMTALLY, "check", *captures, "--max-growth", "1M")
    assert status == 1 and "rank 2" in out and "remember_request" in out
    healthy = [path for path in captures if not path.name.endswith("-2.db")]
    assert "none stands out" in output(MEMTALLY, "report", *healthy)


def test_a_capture_is_not_counted_twice():
    record("true")
    status, _, err = run(MEMTALLY, "report", "run.db", "./run.db")
    assert status == 2 and "named twice" in err


def test_two_tries_of_one_worker_are_not_counted_as_two_ranks():
    for name in ("rank0.db", "rank0.restart1.db"):
        shutil.copy(ROOT / "tests/fixtures/format-1.db", name)
    result = run(MEMTALLY, "report", "rank0.db", "rank0.restart1.db")
    assert result.status == 2 and "two tries of one worker" in result.err, result.err
