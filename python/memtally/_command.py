"""Finds and runs the `memtally` command."""

import functools
import os
import shutil
import sysconfig
from pathlib import Path

# Bound now, since a test may have replaced these by the time that its budget is checked.
from subprocess import DEVNULL, PIPE, Popen
from typing import NamedTuple


class CaptureError(Exception):
    """A capture could not be made or read, or a query is wrong. The message is the command's."""


@functools.cache
def find_command() -> str:
    # The environment need not be activated, so look where pip puts the command before looking in PATH. The
    # first two places are those of `pip install --target` and of a build tree.
    site = Path(__file__).absolute().parent.parent
    folders = [
        str(site / "bin"),
        str(site.parent / "bin"),
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", "posix_user"),
        *os.get_exec_path(),
    ]
    command = shutil.which("memtally", path=os.pathsep.join(folders))
    if not command:
        raise CaptureError("the memtally command was not found: add its folder to PATH")
    return os.path.abspath(command)


class Result(NamedTuple):
    status: int
    out: str
    err: str


def run_command(*arguments: str | os.PathLike[str]) -> Result:
    with Popen(
        [find_command(), *arguments],
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        encoding="utf-8",
        errors="replace",
        # Popen gives the status 0 if this process ignores SIGCHLD, or something else in it reaps children.
        env={**os.environ, "MEMTALLY_SAY_STATUS": "1"},
    ) as command:
        out, err = command.communicate()
    err, has_status, status = err.partition("\0")
    if not has_status:
        raise CaptureError(f"{err}memtally did not finish")
    return Result(int(status), out, err)


def ask(*arguments: str | os.PathLike[str]) -> str:
    """What the command prints, if it succeeds."""
    result = run_command(*arguments)
    if result.status != 0:
        raise CaptureError(result.err.strip())
    return result.out
