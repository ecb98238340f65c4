"""Record and annotate a program, and read its captures. See docs/reference/python-module.md.

While the process is not recorded, scopes, steps, looks and counters do nothing, so they can stay in the code.
"""

from pathlib import Path as _Path

from ._budgets import BudgetError
from ._captures import query, read
from ._command import CaptureError
from ._counters import Counter, Gauge
from ._looks import look
from ._native import is_recorded
from ._recording import Recording, record
from ._scopes import scope, step
from ._snapshots import Snapshot, snapshot

__version__ = _Path(__file__).with_name("version.txt").read_text().strip()

__all__ = [
    "BudgetError",
    "CaptureError",
    "Counter",
    "Gauge",
    "Recording",
    "Snapshot",
    "is_recorded",
    "look",
    "query",
    "read",
    "record",
    "scope",
    "snapshot",
    "step",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext memtally` calls. It adds the cell magic `%%memtally`."""
    from ._notebook import register

    register(shell)
