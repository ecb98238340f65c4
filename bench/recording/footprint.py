#!/usr/bin/env python3
"""What recording costs in large processes: snapshots of RSS, the collector's memory, the capture's size.

It needs the tests' programs (scripts/test builds them) and 12 GiB of memory.
"""

import argparse
import os
import re
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
RECORD = [str(ROOT / "build/bin/memtally"), "run", "--quiet", "--force", "-o", "run.db", "--"]
RESIDENT = str(ROOT / "build/tests/programs/scenarios/resident")


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def snapshots() -> None:
    print("| Process | Alone | Recorded | Of that, snapshots |\n|---|---|---|---|")
    for name, scenario in {
        "8 GiB resident": ["large", "8192"],
        "1 TiB reserved": ["reserved", "1024"],
        "50,000 mappings": ["mappings", "50000"],
    }.items():
        alone = min(seconds([RESIDENT, *scenario]) for _ in range(2))
        recorded = seconds([*RECORD, RESIDENT, *scenario])
        with closing(sqlite3.connect("run.db")) as capture:
            (snapshot_ns,) = capture.execute("SELECT picture_time_ns FROM raw_run").fetchone()
        print(f"| {name} | {alone:.2f} s | {recorded:.2f} s | {snapshot_ns / 1e9:.3f} s |", flush=True)


def collector_peak_bytes(blocks: int) -> int:
    """Polled, since the kernel's count for a reaped process includes its children."""
    peak = 0
    with subprocess.Popen([*RECORD, RESIDENT, "small_blocks", str(blocks)], stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(ProcessLookupError):
                found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
                peak = max([peak, *(int(kibibytes) * 1024 for kibibytes in found)])
            time.sleep(0.002)
    return peak


def collector() -> None:
    print("| Live blocks | Collector's peak RSS | Per block |\n|---|---|---|")
    for blocks in (5_000_000, 50_000_000):
        peak = collector_peak_bytes(blocks)
        print(f"| {blocks:,} | {peak / 2**20:.0f} MiB | {peak / blocks:.1f} B |", flush=True)


def capture_size() -> None:
    print("| Run | Capture |\n|---|---|")
    for duration in (5, 20, 80):
        loop = (
            f"import time; end = time.time() + {duration}\n"
            "while time.time() < end: bytearray(2 << 20); time.sleep(0.001)"
        )
        seconds([*RECORD, "python3", "-c", loop])
        print(f"| {duration} s | {os.path.getsize('run.db') / 1024:.0f} KiB |", flush=True)


def main() -> None:
    measures = {"snapshots": snapshots, "collector": collector, "capture": capture_size}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure()


if __name__ == "__main__":
    main()
