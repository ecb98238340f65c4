#!/usr/bin/env python3
"""What a look for holders costs: the pause, the time of the analysis, and its memory beside the program's.

It needs 4 GiB of memory. ML_PYTHON names a Python that has PyTorch.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
MEMTALLY = str(ROOT / "build/bin/memtally")
PYTHON = os.environ.get("ML_PYTHON", "python3")

OBJECTS = """
import time
class Record:
    def __init__(self, i):
        self.name, self.score = f"user-{i}", i * 0.5
index = {i: Record(i) for i in range(4_000_000)}
time.sleep(3)
"""
BLOCKS = """
#include <unistd.h>
#include <map>
std::map<long, long> table;
int main() {
  for (long i = 0; i < 20'000'000; ++i) table.emplace_hint(table.end(), i, i);
  _exit(sleep(3));
}
"""


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def measure(name: str, command: list[str]) -> None:
    record = [MEMTALLY, "run", "--quiet", "--force", "-o", "run.db"]
    without = seconds([*record, "--", *command])
    with_looks = seconds([*record, "--holders", "--", *command])
    report = json.loads(subprocess.check_output([MEMTALLY, "report", "run.db", "--json"]))
    process = max(report["processes"], key=lambda each: each["peak_rss_bytes"] or 0)
    looks, look = process["looks"], process["looks"]["kept"][0]
    cells = [
        name,
        f"{sum(holder['count'] for holder in look['holders']) / 1e6:.1f} million",
        f"{process['peak_rss_bytes'] >> 20:,} MiB",
        f"{look['pause_ns'] / 1e9:.2f} s",
        f"{look['analysis_ns'] / 1e9:.1f} s, {look['analysis_bytes'] >> 20:,} MiB",
        f"{looks['pauses']} in {looks['pause_ns'] / 1e9:.1f} s",
        f"{without:.1f} s, {with_looks:.1f} s",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    print("| Program | Blocks | Peak RSS | Pause | Analysis | All pauses | Run without and with looks |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        measure("PyTorch training", [PYTHON, str(ROOT / "tests/programs/workloads/torch_train.py")])
        measure("Python's small objects", [PYTHON, "-c", OBJECTS])
        subprocess.run(
            ["g++", "-O2", "-g", "-xc++", "-", "-o", "blocks"], input=BLOCKS, text=True, check=True
        )
        measure("A `std::map`", ["./blocks"])


if __name__ == "__main__":
    main()
