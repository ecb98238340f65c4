#!/usr/bin/env python3
"""What recording adds to `clpeak --kernel-latency`: 20,002 empty kernels, each waited for.

Plain and recorded runs alternate, with a warm kernel cache. The recorded time is all of `memtally run`, up
to its summary. Exits 1 if the median ratio of wall times is over the budget. CPU time is shown too, as
the program mostly waits for its threads to wake, which can hide the cost.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent.parent
WORKLOAD = ["clpeak", "--kernel-latency"]
BUDGET = 0.15


class Cost(NamedTuple):
    wall: float
    cpu: float


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command: list[str], scratch: str) -> Cost:
    start = Cost(time.perf_counter(), cpu_seconds())
    subprocess.run(
        command, check=True, capture_output=True, cwd=scratch, env={**os.environ, "POCL_CACHE_DIR": scratch}
    )
    return Cost(time.perf_counter() - start.wall, cpu_seconds() - start.cpu)


def compare(label: str, pairs: list[tuple[float, float]]) -> float:
    """Prints one line, and returns the median share that recording added."""
    plain, recorded = map(statistics.median, zip(*pairs, strict=True))
    added = [with_memtally / alone - 1 for alone, with_memtally in pairs]
    median = statistics.median(added)
    print(
        f"{label:4}  plain {plain:.3f} s, recorded {recorded:.3f} s, added {median:+.1%} "
        f"(median of {len(added)} pairs, {min(added):+.1%} to {max(added):+.1%})"
    )
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memtally", type=Path, default=ROOT / "build/bin/memtally")
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    recorded = [str(arguments.memtally.resolve()), "run", "--force", "-o", "run.db", "--", *WORKLOAD]
    with tempfile.TemporaryDirectory() as scratch:
        measure(WORKLOAD, scratch)
        pairs = [(measure(WORKLOAD, scratch), measure(recorded, scratch)) for _ in range(arguments.runs)]
    added = compare("wall", [(alone.wall, with_memtally.wall) for alone, with_memtally in pairs])
    compare("CPU", [(alone.cpu, with_memtally.cpu) for alone, with_memtally in pairs])
    return 0 if added <= BUDGET else 1


if __name__ == "__main__":
    sys.exit(main())
