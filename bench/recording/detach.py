#!/usr/bin/env python3
"""What a service costs before, during and after an attach: nanoseconds of its own processor time for
each round of allocations, in Markdown.

Each cell is the median of several services, and then their least and their most. ML_PYTHON names a Python.
"""

import argparse
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
MEMTALLY = str(ROOT / "build/bin/memtally")
PYTHON = os.environ.get("ML_PYTHON", sys.executable)

# For each line of its input, a service prints the least time that a round took in any of several batches.
C_SERVICE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
void* volatile window[256];
int main(void) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  while (getchar() != EOF) {
    double least = 1e9;
    for (int batch = 0; batch < 20; ++batch) {
      const clock_t start = clock();
      for (int i = 0; i < 500000; ++i) free(window[i % 256]), window[i % 256] = malloc(16 + i % 200);
      const double each = (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC / 500000;
      if (each < least) least = each;
    }
    printf("%f\n", least), fflush(stdout);
  }
}
"""
PYTHON_SERVICE = """
import ctypes, sys, time, timeit
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))
timer = timeit.Timer(sys.argv[2], sys.argv[1], time.thread_time)
for _ in sys.stdin:
    print(min(timer.repeat(20, 10_000)) / 10_000 * 1e9, flush=True)
"""
COLUMNS = ["Before", "Attached", "Attached, `--sample 512KiB`", "After a detach", "After a kill"]


def measure(command: list[str]) -> list[float]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as service:

        def cost() -> float:
            assert service.stdin and service.stdout
            print(file=service.stdin, flush=True)
            return float(service.stdout.readline())

        def attached_and_after(ending: int, *options: str) -> tuple[float, float]:
            words = [MEMTALLY, "attach", str(service.pid), "--force", "-o", "run.db", *options]
            memtally = subprocess.Popen(words, stderr=subprocess.PIPE, text=True, start_new_session=True)
            assert memtally.stderr and "recording" in memtally.stderr.readline()
            attached = cost()
            os.killpg(memtally.pid, ending)
            memtally.communicate()
            return attached, cost()

        before = cost()
        exact, after_detach = attached_and_after(signal.SIGINT)
        sampled, after_kill = attached_and_after(signal.SIGKILL, "--sample", "512KiB")
        return [before, exact, sampled, after_detach, after_kill]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.update(TMPDIR=scratch, OMP_NUM_THREADS="1")
        subprocess.run(["cc", "-O2", "-xc", "-", "-o", "service"], input=C_SERVICE, text=True, check=True)
        python = [PYTHON, "-c", PYTHON_SERVICE]
        services = {
            "`malloc` and `free`": ["./service"],
            "Python objects": [*python, "n = 1000", "[str(n), object(), bytes(n)]"],
        }
        for name, module in ("A NumPy operation", "numpy"), ("A PyTorch operation", "torch"):
            if subprocess.run([PYTHON, "-c", f"import {module}"], capture_output=True).returncode == 0:
                services[name] = [*python, f"import {module}; x = {module}.ones(300)", "x + x"]
        print("| Round |", " | ".join(COLUMNS), "|\n|---" + "|---" * len(COLUMNS) + "|")
        for name, command in services.items():
            columns = zip(*(measure(command) for _ in range(rounds)), strict=True)
            cells = (
                f"{statistics.median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in columns
            )
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
