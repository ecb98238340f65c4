"""A capture of phases.c, with a moment in the middle of each phase."""

import functools
import os
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from harness import MEMTALLY, WORKLOADS, build, finish, rows, start, wait_for
from processes import wait_until

_folder = tempfile.TemporaryDirectory()


class Phases(NamedTuple):
    capture: Path
    loaded: float  # seconds
    burst: float
    late: float
    end: float


def committed_seconds():
    try:
        return rows("SELECT duration_ns FROM run")[0][0] / 1e9
    except Exception:  # The first commit has yet to come.
        return 0


def rest_in(phase, allocations):
    """Lets a phase last from the commit that shows it until the next one."""
    wait_for(phase)
    wait_until(
        lambda: committed_seconds() and rows("SELECT sum(allocations) FROM processes")[0][0] == allocations
    )
    begin = committed_seconds()
    wait_until(lambda: committed_seconds() > begin + 0.5)
    end = committed_seconds()
    os.remove(phase)
    return round((begin + end) / 2, 2)


@functools.cache
def phases():
    with chdir(_folder.name):
        job = start(MEMTALLY, "run", "-o", "run.db", "--", build(WORKLOADS / "phases.c"))
        moments = [rest_in("loaded", 1600), rest_in("burst", 2560), rest_in("late", 3040)]
        assert finish(job).status == 0
        return Phases(Path("run.db").resolve(), *moments, committed_seconds())
