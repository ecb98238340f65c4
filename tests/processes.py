"""Looks at the processes of a recording that a test has started. Every wait has a deadline."""

import os
import select
import time
from pathlib import Path
from typing import NamedTuple


class Member(NamedTuple):
    name: str
    state: str


def wait_until(condition, timeout=60):
    """Returns the first true value of `condition`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def read_line(process, timeout=60):
    """One line of its output, and no more, so that `finish` gives the rest."""
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([process.stdout], [], [], timeout)[0], "no line came"
        byte = os.read(process.stdout.fileno(), 1)
        assert byte, "the output ended"
        line += byte
    return line.decode()


def live_members(group):
    """The members of a process group, by pid."""
    members = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            name, _, rest = path.read_text().partition("(")[2].rpartition(")")
        except OSError:
            continue
        state, _, its_group = rest.split()[:3]
        if int(its_group) == group and state not in "ZX":
            members[int(path.parent.name)] = Member(name, state)
    return members


def collector_of(run_pid):
    """The collector of a `memtally run` that leads its process group."""
    (pid,) = (pid for pid, member in live_members(run_pid).items() if member.name == "memtally-record")
    return pid
