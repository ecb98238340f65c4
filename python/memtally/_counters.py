"""Numbers of the program's own, on the capture's timeline."""

import operator
import re
from typing import SupportsIndex

from ._native import RECORDED, encode, library


def _identifier(what: str, text: str) -> bytes:
    encoded = encode(what, text)
    if not re.fullmatch(rb"\w+", encoded):
        raise ValueError(f"{what} may use only A-Z, a-z, 0-9 and _, but is {text!r}")
    return encoded


class _Series:
    def __init__(
        self, name: str, *, category: str = "python", units: str | None = None, description: str | None = None
    ) -> None:
        """`category` and `units` may use only letters, digits and `_`. `description` defaults to the name."""
        self._labels = (
            _identifier("a counter's category", category),
            encode("a counter's name", name),
            encode("a counter's description", description or name),
            _identifier("a counter's units", units) if units else b"",
        )

    def _send(self, is_delta: bool, number: SupportsIndex) -> None:
        raw = operator.index(number)
        if not -(2**63) <= raw < 2**63:
            raise OverflowError(f"a counter holds 64 bits, which {raw} does not fit")
        if RECORDED:
            library.change_counter(*self._labels, is_delta, raw)


class Counter(_Series):
    """A running total, such as samples seen. Objects with the same category and name add to the same one."""

    def add(self, amount: SupportsIndex = 1) -> None:
        """Adds an integer."""
        self._send(True, amount)


class Gauge(_Series):
    """A level, such as the length of a queue."""

    def set(self, value: SupportsIndex) -> None:
        """Replaces the level with an integer."""
        self._send(False, value)
