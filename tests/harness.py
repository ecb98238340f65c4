"""Builds programs, runs the built memtally on them and reads its answers. Paths are relative to the
test's scratch directory."""

import json
import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("MEMTALLY_BUILD_DIR", ROOT / "build"))
MEMTALLY = BUILD / "bin/memtally"
WORKLOADS = ROOT / "tests/programs/workloads"
MIB = 1 << 20


class Result(NamedTuple):
    status: int  # as a shell gives it
    out: str
    err: str


def start(*command, stdin=subprocess.DEVNULL, **env):
    """Starts a command in a process group of its own."""
    return subprocess.Popen(
        [str(word) for word in command],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="surrogateescape",
        start_new_session=True,
        env={**os.environ, **env},
    )


def finish(process, timeout=120):
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise
    return Result(process.returncode if process.returncode >= 0 else 128 - process.returncode, out, err)


def run(*command, timeout=120, **env):
    return finish(start(*command, **env), timeout)


def output(*command, **env):
    result = run(*command, **env)
    assert result.status == 0, result.err
    return result.out


def build(source, *flags):
    """Compiles a C or C++ file, optimised and with debug information."""
    source = Path(source)
    program = Path.cwd() / source.stem
    output(
        "g++" if source.suffix == ".cpp" else "gcc", "-O2", "-g", "-pthread", source, "-o", program, *flags
    )
    return program


def run_recorded(*command, options=(), capture="run.db", **env):
    return run(MEMTALLY, "run", "--force", "-o", capture, *options, "--", *command, **env)


def report(*captures):
    return json.loads(output(MEMTALLY, "report", *(captures or ["run.db"]), "--json"))


def largest(summary):
    return max(summary["processes"], key=lambda process: process["peak_rss_bytes"] or 0)


def record(*command, options=(), capture="run.db", **env):
    """Records a command that succeeds, and returns the JSON report of its largest process."""
    result = run_recorded(*command, options=options, capture=capture, **env)
    assert result.status == 0, result.err
    summary = report(capture)
    assert summary["complete"], summary["warnings"]
    return largest(summary)


def folded(metric, capture="run.db"):
    return output(MEMTALLY, "export", capture, "--format", "folded", "--metric", metric)


def folded_total(text, frames=""):
    """Sums the stacks that contain these ';'-separated functions, in this order."""
    total = 0
    for line in text.splitlines():
        stack, value = line.rsplit(" ", 1)
        rest = (frame.split(" (")[0] for frame in stack.split(";"))
        if all(frame in rest for frame in frames.split(";") if frame):
            total += int(value)
    return total


def rows(sql, capture="run.db"):
    with closing(sqlite3.connect(f"file:{capture}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def scenario(program, *arguments):
    """The command for one of tests/programs/scenarios."""
    return BUILD / "tests/programs/scenarios" / program, *arguments


def wait_for(path, timeout=60):
    deadline = time.monotonic() + timeout
    while not Path(path).exists():
        assert time.monotonic() < deadline, f"{path} never appeared"
        time.sleep(0.01)
