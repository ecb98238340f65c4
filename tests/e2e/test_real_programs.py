"""Programs that others wrote: their output is unchanged, and independent tools agree with memtally."""

import os
import platform
import re
import sys
from pathlib import Path

import pytest
from harness import BUILD, WORKLOADS, build, output, record, report, run, run_recorded

ROWS = "with recursive n(i) as (select 1 union all select i + 1 from n where i < 20000) select i from n"
QUERY = f"create table t as {ROWS}; create index x on t(i % 97, hex(i)); select sum(length(hex(i))) from t"
COMMANDS = {
    "g++": ["g++", "-O1", "-S", "-o", "-", "small.cpp"],
    "git": ["git", "log", "--patch", "--stat"],
    "python": [sys.executable, "-c", "import decimal, json, re; print(json.dumps(sorted(dir(re))))"],
    "sqlite": ["sqlite3", ":memory:", QUERY],
}


@pytest.fixture(autouse=True)
def inputs(scratch_directory):
    Path("small.cpp").write_text("#include <utility>\nint f(int a, int b) { return std::exchange(a, b); }\n")
    output("git", "init")
    output("git", "add", ".")
    output("git", "-c", "user.name=memtally", "-c", "user.email=", "commit", "-m", "Add a file")


@pytest.mark.parametrize("name", COMMANDS)
def test_output_is_unchanged(name):
    assert run_recorded(*COMMANDS[name], options=["--quiet"]) == run(*COMMANDS[name])
    summary = report()
    assert summary["complete"]
    assert max(process["allocations"] for process in summary["processes"]) > 100


def test_a_compilers_children_are_followed():
    record("g++", "-c", "small.cpp")
    processes = report()["processes"]
    assert [Path(process["command"][0]).name for process in processes] == ["g++", "cc1plus", "as"]
    assert {process["parent_pid"] for process in processes[1:]} == {processes[0]["pid"]}


def test_totals_agree_with_dhat():
    log = run("valgrind", "--tool=dhat", "--run-libc-freeres=no", *COMMANDS["sqlite"]).err.replace(",", "")
    total = re.search(r"Total:\s*(\d+) bytes in (\d+) blocks", log)
    peak = re.search(r"At t-gmax:\s*(\d+) bytes", log)
    process = record(*COMMANDS["sqlite"])
    ours = [process["allocated_bytes"], process["allocations"], process["peak_bytes"]]
    assert ours == [int(total[1]), int(total[2]), int(peak[1])]


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "aarch64"), reason="this processor has no tuned unwinder"
)
@pytest.mark.parametrize("name", COMMANDS)
def test_the_tuned_unwinder_agrees_with_libgccs(name):
    preload = str(BUILD / "tests/libcompare_unwinders.so")
    result = run(*COMMANDS[name], LD_PRELOAD=preload, PYTHONMALLOC="malloc")
    counts = re.findall(r"compared (\d+) stacks, (\d+) frames, (\d+) differ", result.err)
    stacks, frames, differences = (sum(int(row[i]) for row in counts) for i in range(3))
    assert stacks > 100
    assert frames > 5 * stacks
    assert differences == 0


def test_the_capture_follows_stacks_and_not_events():
    churn = build(WORKLOADS / "churn.cpp")
    record(churn, 300_000, capture="short.db")
    assert record(churn, 6_000_000, capture="long.db")["allocations"] >= 6_000_000
    assert os.path.getsize("long.db") <= 2 * os.path.getsize("short.db")


@pytest.mark.parametrize("flag", ["-fopenmp", "-fsanitize=address"])
def test_a_program_with_a_runtime_of_its_own(flag):
    Path("work.c").write_text(
        "#include <stdlib.h>\nvoid* volatile last;\nint main(void) {\n#pragma omp parallel for\n"
        "for (int i = 0; i < 1000; ++i) { void* volatile block = malloc(100); free(block); }\n}\n"
    )
    assert record(build("work.c", flag))["temporary_blocks"] >= 1000
