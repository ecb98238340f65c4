#!/usr/bin/env python3
"""What recording adds to `clpeak --kernel-latency`: 20,002 empty kernels, each waited for.

Plain and recorded runs alternate, with a warm kernel cache. The recorded time is all of `memtally run`, up
to its summary. Exits 1 if the median ratio is over the budget.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
WORKLOAD = ["clpeak", "--kernel-latency"]
BUDGET = 0.15


def seconds(command: list[str], scratch: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        command, check=True, capture_output=True, cwd=scratch, env={**os.environ, "POCL_CACHE_DIR": scratch}
    )
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memtally", type=Path, default=ROOT / "build/bin/memtally")
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()
    recorded = [str(arguments.memtally.resolve()), "run", "--force", "-o", "run.db", "--", *WORKLOAD]
    with tempfile.TemporaryDirectory() as scratch:
        seconds(WORKLOAD, scratch)
        pairs = [(seconds(WORKLOAD, scratch), seconds(recorded, scratch)) for _ in range(arguments.runs)]
    added = sorted(with_memtally / plain - 1 for plain, with_memtally in pairs)
    median = statistics.median(added)
    print(f"plain     {statistics.median(plain for plain, _ in pairs):.3f} s")
    print(f"recorded  {statistics.median(with_memtally for _, with_memtally in pairs):.3f} s")
    print(f"added     {median:+.1%} (median of {len(added)} pairs, {added[0]:+.1%} to {added[-1]:+.1%})")
    return 0 if median <= BUDGET else 1


if __name__ == "__main__":
    sys.exit(main())
