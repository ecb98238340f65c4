#!/usr/bin/env python3
"""What recording costs in large processes: snapshots of RSS, the collector's memory, the capture's size.

It needs the tests' programs (scripts/test builds them) and 12 GiB of memory.
"""

import argparse
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
RECORD = [str(ROOT / "build/bin/memtally"), "run", "--quiet", "--force", "-o", "run.db", "--"]
WORKLOADS = ROOT / "tests/programs/workloads"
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


def children(pid: int) -> list[int]:
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def status_bytes(pid: int, key: str, file: str = "status") -> int:
    return sum(
        int(size) << 10
        for size in re.findall(rf"^{key}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.M)
    )


def collector_peak_bytes(command: list[str]) -> int:
    """The most anonymous memory that memtally-record had, without the files that it maps."""
    peak = 0
    with subprocess.Popen([*RECORD, *command], stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(OSError):
                for child in children(run.pid):
                    if Path(f"/proc/{child}/comm").read_text() == "memtally-record\n":
                        peak = max(peak, status_bytes(child, "RssAnon"))
            time.sleep(0.01)
    return peak


def compiled(name: str) -> str:
    subprocess.run(["gcc", "-O2", "-g", WORKLOADS / f"{name}.c", "-o", name], check=True)
    return f"./{name}"


def stacks() -> None:
    """Programs whose own memory is flat, but whose stacks or workers never repeat. It needs ML_PYTHON."""
    python = os.environ["ML_PYTHON"]
    print("| Workload | Length | Collector | Capture |\n|---|---|---|---|")
    for name, command, length in (
        ("PyTorch training", [python, str(WORKLOADS / "torch_train.py")], None),
        ("Recursion", [compiled("recursive_sort")], 200),
        ("New code", [sys.executable, str(WORKLOADS / "steady.py"), "eval"], 500_000),
        ("New workers", [python, str(WORKLOADS / "spawn_loader.py")], 5),
    ):
        for arguments in [[str(length)], [str(10 * length)]] if length else [[]]:
            peak = collector_peak_bytes([*command, *arguments])
            sizes = f"{peak >> 20} MiB | {os.path.getsize('run.db') / 1e6:.1f} MB"
            print(f"| {name} | {''.join(arguments)} | {sizes} |", flush=True)


def workers() -> None:
    """The PSS of the whole tree, memtally's processes included, while 500 workers are quiet."""

    def tree_bytes(pid: int) -> int:
        return status_bytes(pid, "Pss", "smaps_rollup") + sum(map(tree_bytes, children(pid)))

    totals = []
    for prefix in ([], RECORD):
        with subprocess.Popen([*prefix, compiled("many_workers"), "500"]) as run:
            while not Path("quiet").exists():
                time.sleep(0.1)
            time.sleep(1)
            totals.append(tree_bytes(run.pid) / 2**20)
            os.remove("quiet")
    alone, recorded = totals
    print(f"Alone {alone:.0f} MiB, recorded {recorded:.0f} MiB: {(recorded - alone) / 500:.2f} MiB a worker")


def collector() -> None:
    print("| Live blocks | Collector | Per block |\n|---|---|---|")
    for blocks in (5_000_000, 50_000_000):
        peak = collector_peak_bytes([RESIDENT, "small_blocks", str(blocks)])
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
    measures = {
        "snapshots": snapshots,
        "collector": collector,
        "capture": capture_size,
        "stacks": stacks,
        "workers": workers,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    measure = measures[parser.parse_args().measure]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure()


if __name__ == "__main__":
    main()
