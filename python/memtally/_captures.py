"""Reads captures by asking the `memtally` command, so that the answers are the same as its own."""

import json
import os
import shutil
import subprocess
import sysconfig
from typing import Any, cast


class CaptureError(Exception):
    """A capture could not be read, or a query is wrong. The message is the command's."""


def _ask(*arguments: str | os.PathLike[str]) -> Any:
    # The environment need not be activated, so look where pip puts the command before looking in PATH.
    folders = [
        sysconfig.get_path("scripts"),
        sysconfig.get_path("scripts", "posix_user"),
        *os.get_exec_path(),
    ]
    command = shutil.which("memtally", path=os.pathsep.join(folders))
    if not command:
        raise CaptureError("the memtally command was not found: add its folder to PATH")
    result = subprocess.run([command, *arguments], stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode != 0:
        raise CaptureError(result.stderr.decode(errors="replace").strip())
    return json.loads(result.stdout)


def read(capture: str | os.PathLike[str], *more: str | os.PathLike[str]) -> dict[str, Any]:
    """What `memtally report --json` says (docs/reference/json.md). Several captures are one job's ranks."""
    return cast(dict[str, Any], _ask("report", "--json", "--", capture, *more))


def query(capture: str | os.PathLike[str], sql: str) -> list[dict[str, Any]]:
    """The rows of a read-only query over the views of docs/reference/capture.md."""
    return cast(list[dict[str, Any]], _ask("query", "--json", "--", capture, sql))
