"""Finds and runs the `memtally` command."""

import functools
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path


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


def run_command(*arguments: str | os.PathLike[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [find_command(), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


def ask(*arguments: str | os.PathLike[str]) -> str:
    """What the command prints, if it succeeds."""
    result = run_command(*arguments)
    if result.returncode != 0:
        raise CaptureError(result.stderr.strip())
    return result.stdout
