#!/usr/bin/env python3
"""What recording costs beside other profilers: wall and CPU seconds of the whole command, in Markdown.

The tools take turns, and each figure is the least of its rounds. Peers that are not installed are left out.
Set ML_PYTHON and LLAMA_BENCH, as for scripts/test-frameworks, to measure the frameworks.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent.parent
WORKLOADS = ROOT / "tests/programs/workloads"
MEMTALLY = [str(ROOT / "build/bin/memtally"), "run", "--force", "-o", "run.db"]
JEMALLOC = ["env", "LD_PRELOAD=libjemalloc.so.2"]

Command = list[str]


class Seconds(NamedTuple):
    wall: float
    cpu: float


def measure(command: Command) -> Seconds:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return Seconds(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def heap_workloads(allocations: int) -> dict[str, Command]:
    subprocess.run(["g++", "-O2", "-g", "-pthread", WORKLOADS / "churn.cpp", "-o", "churn"], check=True)
    os.environ["PYTHONMALLOC"] = "malloc"
    return {
        "churn": ["./churn", str(allocations)],
        "churn, 2 threads": ["./churn", str(allocations), "2"],
        "Python objects": [sys.executable, str(WORKLOADS / "objects.py")],
        "SQLite": ["sqlite3", ":memory:", "-init", str(WORKLOADS / "index.sql"), ".quit"],
    }


def framework_workloads() -> dict[str, Command]:
    python, llama = os.environ["ML_PYTHON"], os.environ["LLAMA_BENCH"]
    subprocess.run([python, WORKLOADS / "make_gguf.py"], check=True)
    subprocess.run([python, WORKLOADS / "ort_infer.py", "--make"], check=True)
    return {
        "PyTorch": [python, str(WORKLOADS / "torch_train.py")],
        "ONNX Runtime": [python, str(WORKLOADS / "ort_infer.py")],
        "llama.cpp": [llama, "-m", "tiny.gguf", "-t", "1", "-p", "128", "-n", "16", "-r", "1"],
    }


def exact_tools(command: Command) -> dict[str, Command | None]:
    is_python = command[1].endswith(".py")
    has_memray = is_python and Path(command[0]).with_name("memray").exists()
    memray = [command[0], "-m", "memray", "run", "--native", "--force", "-o", "peer.bin", *command[1:]]
    return {
        "alone": command,
        "memtally": [*MEMTALLY, "--", *command],
        "heaptrack": ["heaptrack", "-o", "peer", *command] if shutil.which("heaptrack") else None,
        "Memray": memray if has_memray else None,
    }


def sampling_tools(command: Command) -> dict[str, Command | None]:
    """All sample every 512 KiB. jemalloc's profiler comes with its allocator, which is a second baseline."""
    sampled = [*MEMTALLY, "--sample", "512KiB", "--"]
    return {
        "alone": command,
        "memtally": [*sampled, *command],
        "jemalloc alone": [*JEMALLOC, *command],
        "memtally on jemalloc": [*sampled, *JEMALLOC, *command],
        "jemalloc's profiler": [*JEMALLOC, "MALLOC_CONF=prof:true,prof_final:true", *command],
    }


def race(tools: dict[str, Command | None], rounds: int) -> list[str]:
    runs = [{name: measure(command) for name, command in tools.items() if command} for _ in range(rounds)]
    return [
        " / ".join(f"{min(column):.2f}" for column in zip(*(run[name] for run in runs), strict=True))
        if command
        else "-"
        for name, command in tools.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["exact", "sampled", "objects", "frameworks"])
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    is_sampled = arguments.suite == "sampled"
    tools = sampling_tools if is_sampled else exact_tools
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if arguments.suite == "frameworks":
            workloads = framework_workloads()
        elif arguments.suite == "objects":
            workloads = {
                name: [sys.executable, str(WORKLOADS / name)] for name in ("object_loop.py", "objects.py")
            }
        else:
            workloads = heap_workloads(50_000_000 if is_sampled else 8_000_000)
        names = list(tools(next(iter(workloads.values()))))
        print("| Wall / CPU seconds |", " | ".join(names), "|\n|---" + "|---" * len(names) + "|")
        for name, command in workloads.items():
            print(f"| {name} |", " | ".join(race(tools(command), arguments.rounds)), "|", flush=True)


if __name__ == "__main__":
    main()
