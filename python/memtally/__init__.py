"""Annotate a program for `memtally run`, and read its captures. See docs/reference/python-module.md.

Outside `memtally run`, scopes, steps, looks and counters do nothing, so they can stay in the code.
"""

from pathlib import Path as _Path

from ._captures import CaptureError, query, read
from ._counters import Counter, Gauge
from ._looks import look
from ._native import is_recorded
from ._scopes import scope, step
from ._snapshots import Snapshot, snapshot

__version__ = _Path(__file__).with_name("version.txt").read_text().strip()

__all__ = [
    "CaptureError",
    "Counter",
    "Gauge",
    "Snapshot",
    "is_recorded",
    "look",
    "query",
    "read",
    "scope",
    "snapshot",
    "step",
]
