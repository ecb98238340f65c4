"""A new heap needs one adapter and no other change: tests/programs/adapter has one, and a probe with it."""

import shutil
from pathlib import Path

from harness import BUILD, MEMTALLY, ROOT, folded_total, output, report

PROGRAMS = BUILD / "tests/programs/adapter"
SOURCE = (ROOT / "tests/programs/adapter/arena_leak.c").read_text().splitlines()
LEAKING_LINE = next(number for number, line in enumerate(SOURCE, 1) if "This line leaks" in line)


def test_a_heap_that_only_an_adapter_knows_is_in_every_report():
    # The command loads the probe that lies beside it.
    Path("bin").mkdir()
    Path("lib/memtally").mkdir(parents=True)
    shutil.copy(MEMTALLY, "bin")
    shutil.copy(PROGRAMS / "libarena_probe.so", "lib/memtally/libmemtally_probe.so")
    output("bin/memtally", "run", "--linger", "60", "-o", "run.db", "--", PROGRAMS / "arena_leak")

    summary = report()
    assert summary["complete"], summary["warnings"]
    parent, child = summary["processes"]
    # The child inherited the arena, so its own heap `host` does not hold it.
    for process, requests, outer in ((parent, 1001, "host"), (child, 1000, None)):
        (heap,) = (heap for heap in process["heaps"] if heap["name"] == "arena")
        expected = {
            "parent": outer,
            "peak_bytes": requests * 4096 + 1000,
            "leaked_bytes": requests * 4096,
            "allocations": 2 * requests,
        }
        assert {key: heap[key] for key in expected} == expected
        assert [(entry["heap"], entry["stack"][-1]) for entry in process["growth"]] == [("arena", "serve")]

        options = ["--pid", process["pid"], "--heap", "arena"]
        (chosen,) = report("run.db", *options)["processes"]
        assert chosen["leaks"][0]["site"] == f"arena_leak.c:{LEAKING_LINE}"
        folded = output(MEMTALLY, "export", "run.db", *options, "--format", "folded", "--metric", "leaked")
        assert folded_total(folded, "main;serve") == requests * 4096
