"""Reads captures by asking the `memtally` command, so that the answers are the same as its own."""

import json
import os
from typing import Any, cast

from ._command import ask


def read(capture: str | os.PathLike[str], *more: str | os.PathLike[str]) -> dict[str, Any]:
    """What `memtally report --json` says (docs/reference/json.md). Several captures are one job's ranks."""
    return cast(dict[str, Any], json.loads(ask("report", "--json", "--", capture, *more)))


def query(capture: str | os.PathLike[str], sql: str) -> list[dict[str, Any]]:
    """The rows of a read-only query over the views of docs/reference/capture.md."""
    return cast(list[dict[str, Any]], json.loads(ask("query", "--json", "--", capture, sql)))
