"""The budgets of `memtally check`, as keyword arguments."""

import difflib
import os
from collections.abc import Mapping
from numbers import Real
from typing import Any

from ._command import CaptureError, run_command

SIZES = ("max_peak", "max_rss", "max_leaked", "max_growth", "max_device_peak", "max_pss")
LIMITS = (*SIZES, "baseline")
OPTIONS = ("tolerance", "ignore_process", "heap", "suppressions", "no_default_suppressions")


class BudgetError(AssertionError):
    """A budget is broken. The message names the code responsible, as `memtally check` does."""


def check_names(budgets: Mapping[str, Any], more: tuple[str, ...] = ()) -> None:
    """Raises TypeError for an argument that is neither a budget nor in `more`, and if there is no limit."""
    known = (*LIMITS, *OPTIONS, *more)
    for name in budgets:
        if name not in known:
            close = difflib.get_close_matches(name.lower(), known, 1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
            raise TypeError(f"{name!r} is not a known argument; {hint}")
    for name in SIZES:
        value = budgets.get(name)
        if not isinstance(value, str | Real | None) or value == "":
            raise TypeError(f'{name} must be a size such as "50MiB", or a number of bytes, but is {value!r}')
    if all(budgets.get(name) is None for name in LIMITS):
        raise TypeError('there is nothing to check; give a budget such as max_peak="50MiB"')


def check(capture: str | os.PathLike[str], budgets: Mapping[str, Any]) -> None:
    check_names(budgets)
    words = []
    for name, value in budgets.items():
        flag = "--" + name.replace("_", "-")
        if name == "no_default_suppressions":
            words += [flag] if value else []
        elif value is not None:
            values = value if isinstance(value, list | tuple) else [value]
            words += [
                f"{flag}={each:.0f}" if isinstance(each, float) and name in SIZES else f"{flag}={each}"
                for each in values
            ]
    result = run_command("check", *words, "--", capture)
    if result.status == 1:
        # pytest's summary shows the first line, which must be about a budget that is broken.
        lines = [line for line in result.out.splitlines() if not line.startswith("ok ")]
        raise BudgetError("\n".join(line.removeprefix("FAILED  ") for line in lines).strip())
    if result.status != 0:
        raise CaptureError(f"{result.out}{result.err}".strip())
