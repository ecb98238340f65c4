"""Measures how reports scale: a million distinct stacks, and the captures of 256 ranks.

Usage: bench/scale.py [--memtally PATH] [--rank CAPTURE] [--keep DIRECTORY] [CASE...]

Each line gives the time and the peak RSS of one command, beside its budget. The status is 1 if one is over.
"""

import argparse
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

GIB = 1 << 30
RANKS = 256
# Functions and levels. "deep" has long stacks that end alike; in "wide" each stack is a row of the report.
SHAPES = {"deep": (2, 20), "wide": (100, 3)}
RANK_PROGRAM = (
    "import asyncio, decimal, email.mime.text, http.server, json, sqlite3, unittest, xml.dom.minidom"
)


def tree_source(functions: int, levels: int) -> str:
    """A C program that leaks one block at the end of each path through its functions."""
    bodies = "".join(
        f"__attribute__((noipa)) void f{i}(int left) {{ if (left) for (int i = 0; i < {functions}; i++)"
        f" table[i](left - 1); else sink = malloc({16 + i}); sink = 0; }}\n"
        for i in range(functions)
    )
    return (
        f"#include <stdlib.h>\nvoid* volatile sink;\nextern void (*table[])(int);\n{bodies}"
        f"void (*table[])(int) = {{{', '.join(f'f{i}' for i in range(functions))}}};\n"
        f"int main(void) {{ f0({levels}); }}\n"
    )


def record(memtally: Path, capture: Path, *command: str | Path) -> None:
    environment = {**os.environ, "PYTHONMALLOC": "malloc"}
    subprocess.run(
        [memtally, "run", "-q", "--all-stacks", "-o", capture, "--", *command], check=True, env=environment
    )


def million_stacks(memtally: Path, directory: Path, shape: str) -> list[Path]:
    capture = directory / f"{shape}.db"
    if not capture.exists():
        source = directory / f"{shape}.c"
        source.write_text(tree_source(*SHAPES[shape]))
        subprocess.run(["gcc", "-O1", "-g", source, "-o", directory / shape], check=True)
        record(memtally, capture, directory / shape)
    return [capture]


def many_ranks(memtally: Path, directory: Path, original: Path | None) -> list[Path]:
    """Copies of one real capture, each with a rank of its own."""
    captures = [directory / f"rank{rank}.db" for rank in range(RANKS)]
    if captures[-1].exists():
        return captures
    if original is None:
        original = directory / "python.db"
        record(memtally, original, sys.executable, "-c", RANK_PROGRAM)
    for rank, capture in enumerate(captures):
        shutil.copy(original, capture)
        with closing(sqlite3.connect(capture, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("UPDATE raw_run SET rank = ?, host = ?", (rank, f"node{rank // 8}"))
    return captures


def stack_count(capture: Path) -> int:
    with closing(sqlite3.connect(capture)) as database:
        return int(database.execute("SELECT count(*) FROM stacks").fetchone()[0])


def measure(*command: str | Path) -> tuple[float, float, int]:
    """Seconds on the clock and on the processors, and bytes of peak RSS."""
    start = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} {command[1]} failed")
    return time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10


def main() -> int:
    parser = argparse.ArgumentParser(description="Measures how reports scale.")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="deep, wide or ranks (default: all)")
    parser.add_argument("--memtally", type=Path, default=Path(__file__).parent.parent / "build/bin/memtally")
    parser.add_argument("--rank", type=Path, help="the capture that each rank is a copy of")
    parser.add_argument("--keep", type=Path, help="keep the captures here, and use those that are there")
    options = parser.parse_args()
    if unknown := set(options.cases) - {*SHAPES, "ranks"}:
        parser.error(f"no such case: {', '.join(unknown)}")

    within = True
    with tempfile.TemporaryDirectory() as scratch:
        directory = (options.keep or Path(scratch)).resolve()
        directory.mkdir(exist_ok=True)
        for case in options.cases or [*SHAPES, "ranks"]:
            if case == "ranks":
                captures, budget = many_ranks(options.memtally, directory, options.rank), 15
            else:
                captures, budget = million_stacks(options.memtally, directory, case), 5
            print(f"{case}: {len(captures)} x {stack_count(captures[0]):,} stacks", flush=True)
            for form in ([], ["--json"]):
                seconds, busy, rss = measure(options.memtally, "report", *captures, *form)
                within &= seconds <= budget and rss <= GIB
                name = " ".join(["report", *form])
                time_text = f"{seconds:5.1f} s of {budget} ({busy:.1f} s of CPU)"
                print(f"  {name:14} {time_text}, {rss >> 20:4} MiB of 1024", flush=True)
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())
