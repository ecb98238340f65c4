"""Past its budget, memtally loses detail and says so. It never loses bytes."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import pytest
from harness import (
    MEMTALLY,
    MIB,
    ROOT,
    WORKLOADS,
    build,
    finish,
    folded,
    folded_total,
    output,
    record,
    report,
    rows,
    run,
    start,
    wait_for,
)

ROUNDS = 100_000
PYTHON = "/usr/bin/python3"


@pytest.fixture
def endless():
    return build(ROOT / "tests/programs/specimens/endless_stacks.c", "-fno-optimize-sibling-calls")


def test_a_small_program_keeps_every_stack(endless):
    assert record(endless, 1000)["folded"] is None
    assert folded("leaked").count("site_trickle") > 0 and "[folded]" not in folded("allocations")
    assert rows("SELECT count(*) FROM stacks WHERE leaked_bytes = 24") == [(1000,)]


def test_light_stacks_are_folded_and_every_byte_stays_under_its_line(endless):
    process = record(endless, ROUNDS)
    assert process["allocations"] == 2 * ROUNDS + 10_001
    assert 0 < process["folded"]["leaked_bytes"] <= 24 * ROUNDS + process["folded"]["below_bytes"]
    leaked = folded("leaked")
    assert folded_total(leaked, "main;descend;site_trickle") == 24 * ROUNDS
    assert folded_total(folded("temporary"), "main;descend;site_temporary") == ROUNDS

    whole = "main;" + "descend;" * 31
    assert folded_total(leaked, whole + "site_large") == 64 * MIB
    assert folded_total(leaked, "site_many") == 10_000_000
    assert folded_total(leaked, whole + "site_many") >= 10_000_000 - process["folded"]["below_bytes"]
    assert "stacks are folded; run --all-stacks" in output(MEMTALLY, "report", "run.db", COLUMNS="200")


def test_the_capture_stays_flat_at_ten_times_the_length(endless):
    record(endless, ROUNDS, capture="short.db")
    record(endless, 10 * ROUNDS, capture="long.db")
    assert os.path.getsize("long.db") < 1.1 * os.path.getsize("short.db") < 5e6


def test_all_stacks_lifts_the_budget(endless):
    assert record(endless, ROUNDS, options=["--all-stacks"])["folded"] is None
    assert rows("SELECT count(*) FROM stacks WHERE leaked_bytes = 24") == [(ROUNDS,)]


def test_a_suppression_that_a_folded_stack_may_have_lost_fails_no_budget(endless):
    record(endless, ROUNDS)

    def check(*patterns):
        Path("known").write_text("".join(f"leak:{each}\n" for each in ("site_large", "site_many", *patterns)))
        return run(MEMTALLY, "check", "run.db", "--max-leaked", "2MiB", "--suppressions", "known")

    assert check("site_trickle").status == 0
    doubtful = check()
    assert doubtful.status == 2 and "--all-stacks" in doubtful.out, doubtful.out
    assert run(MEMTALLY, "check", "run.db", "--max-leaked", "2MiB").status == 1


def test_a_python_leak_under_endless_new_code_keeps_its_line():
    Path("service.py").write_text(
        "import ctypes\n"
        "malloc = ctypes.CDLL(None).malloc\n"
        "def handle():\n"
        "    malloc(40)\n"
        "for number in range(100_000):\n"
        "    eval(compile('handle()', f'<request-{number}>', 'eval'))\n"
    )
    process = record(PYTHON, "service.py")
    assert process["folded"] and os.path.getsize("run.db") < 5e6
    leaks = report("run.db", "--frames", "1")["processes"][0]["leaks"]
    assert sum(leak["bytes"] for leak in leaks if leak["site"] == "service.py:4") == 4_000_000


def test_a_librarys_import_is_folded_and_the_users_own_modules_are_not():
    Path("mine.py").write_text("kept = [bytes(2000) for _ in range(1000)]\n")
    Path("main.py").write_text("import numpy.testing, asyncio, unittest.mock, xml.dom.minidom\nimport mine\n")
    # Without Python's own allocator, no figure is an estimate.
    process = record(PYTHON, "main.py", PYTHONMALLOC="malloc")
    assert process["folded"]["allocations"] > 10_000 and process["growth"] == []
    [mine] = [owner for owner in process["owners"] if owner["site"] == "mine.py:1"]
    assert mine["peak_bytes"] == pytest.approx(2_040_000, rel=0.02)
    assert all("[folded]" not in line for line in folded("peak").splitlines() if "mine.py" in line)

    exact = record(PYTHON, "main.py", options=["--all-stacks"], capture="exact.db", PYTHONMALLOC="malloc")
    assert process["peak_bytes"] == pytest.approx(exact["peak_bytes"], rel=0.01)
    for each in (process, exact):
        imports = [owner for owner in each["owners"] if owner["site"] == "main.py:1"]
        each["by_import"] = {owner["via"]: owner["peak_bytes"] for owner in imports}
        assert len(each["by_import"]) == len(imports)
        each["unsuppressed"] = each["leaked_bytes"] - each["suppressed_bytes"]
    for via in ("import numpy", "import asyncio"):
        assert process["by_import"][via] == pytest.approx(exact["by_import"][via], rel=0.05)
    assert process["unsuppressed"] == pytest.approx(exact["unsuppressed"], abs=1024)


def test_quiet_workers_give_their_rings_back_and_lose_nothing():
    workers = 8
    job = start(MEMTALLY, "run", "-o", "run.db", "--", build(WORKLOADS / "many_workers.c"), workers)
    wait_for("quiet")

    def ring_kibibytes():
        total = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (
                    os.getsid(int(process.name)) == job.pid
                    and "many_workers" in (process / "comm").read_text()
                ):
                    total += int(re.findall(r"RssShmem:\s*(\d+)", (process / "status").read_text())[0])
        return total

    deadline = time.monotonic() + 30
    while (held := ring_kibibytes()) > 128 * workers and time.monotonic() < deadline:
        time.sleep(0.05)
    os.remove("quiet")
    assert finish(job).status == 0 and 0 < held <= 128 * workers
    summary = report()
    assert summary["complete"], summary["warnings"]
    assert [each["allocations"] for each in summary["processes"][1:]] == [200_000] * workers


def test_a_crowd_of_alike_processes_keeps_its_totals_and_less_detail():
    record("sh", "-c", "for i in $(seq 60); do sort /etc/passwd; done")
    sorts = [each for each in report()["processes"] if each["command"][0] == "sort"]
    assert len(sorts) == 60 and len({each["allocations"] for each in sorts}) == 1
    assert [each["summarised"] for each in sorts].count(True) in range(20, 29)
    assert len(sorts[-1]["files"]) <= 3 < len(sorts[0]["files"]) or not sorts[-1]["summarised"]
