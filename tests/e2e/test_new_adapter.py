"""A new heap needs one adapter and no other change: tests/programs/adapter has one, and a probe with it."""

import shutil
from pathlib import Path

from harness import BUILD, MEMTALLY, ROOT, output, report

PROGRAMS = BUILD / "tests/programs/adapter"
SOURCE = (ROOT / "tests/programs/adapter/arena_leak.c").read_text().splitlines()
LEAKING_LINE = next(number for number, line in enumerate(SOURCE, 1) if "This line leaks" in line)
LEAKING_FRAME = f"serve (arena_leak.c:{LEAKING_LINE})"


def test_a_heap_that_only_an_adapter_knows_is_in_every_report():
    # The command loads the probe that lies beside it.
    Path("bin").mkdir()
    Path("lib/memtally").mkdir(parents=True)
    shutil.copy(MEMTALLY, "bin")
    shutil.copy(PROGRAMS / "libarena_probe.so", "lib/memtally/libmemtally_probe.so")
    output("bin/memtally", "run", "-o", "run.db", "--", PROGRAMS / "arena_leak")

    summary = report()
    assert summary["complete"], summary["warnings"]
    parent, child = summary["processes"]
    for process, requests in ((parent, 1000), (child, 500)):
        (heap,) = (heap for heap in process["heaps"] if heap["name"] == "arena")
        expected = {
            "parent": "host",
            "peak_bytes": requests * 4096 + 1000,
            "leaked_bytes": requests * 4096,
            "allocations": 2 * requests,
        }
        assert {key: heap[key] for key in expected} == expected
        assert [(entry["heap"], entry["stack"][-1]) for entry in process["growth"]] == [
            ("arena", LEAKING_FRAME)
        ]

        options = ["--pid", process["pid"], "--heap", "arena", "--format", "folded", "--metric", "leaked"]
        (line,) = output(MEMTALLY, "export", "run.db", *options).splitlines()
        assert line.endswith(f";{LEAKING_FRAME} {requests * 4096}")
