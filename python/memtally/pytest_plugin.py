"""Memory budgets for tests: `@pytest.mark.memtally(max_peak="50MiB")`. See docs/guides/pytest.md."""

import gc
import hashlib
import re
import shlex
import shutil
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ._budgets import BudgetError, check_names
from ._command import CaptureError
from ._recording import record


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("memtally").addoption(
        "--memtally-dir", metavar="FOLDER", help="keep the capture of each test that is marked memtally there"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "memtally(max_peak=, max_rss=, max_leaked=, max_growth=, ...): record the test, and fail it if it "
        "breaks a budget of `memtally check`",
    )


def _arguments_of(item: pytest.Item) -> dict[str, Any]:
    """Those of a test's own marker win over those of its class and its module."""
    arguments: dict[str, Any] = {}
    for marker in item.iter_markers("memtally"):
        if marker.args:
            raise TypeError(f"its arguments need names, as in max_peak={marker.args[0]!r}")
        arguments = {**marker.kwargs, **arguments}
    check_names(arguments, ("sample",))
    # A test may change its directory.
    for name in arguments.keys() & {"baseline", "suppressions"}:
        paths = arguments[name] if isinstance(arguments[name], list | tuple) else [arguments[name]]
        arguments[name] = [item.config.rootpath / path for path in paths if path is not None]
    return arguments


def _capture_name(item: pytest.Item) -> str:
    """It is the same in every run and in every worker of pytest-xdist, and differs between tests."""
    readable = re.sub(r"[^\w.-]+", "_", item.name, flags=re.ASCII)[:80]
    return f"{readable}.{hashlib.sha256(item.nodeid.encode(errors='replace')).hexdigest()[:8]}.db"


def _require_baseline(paths: list[Path]) -> None:
    for path in paths:
        if not path.exists():
            raise CaptureError(
                f"There is no baseline {path}. Copy this test's capture there: --memtally-dir keeps it."
            )


def _fail(outcome: Any, message: str) -> None:
    failure = pytest.fail.Exception(message, pytrace=False)
    if not hasattr(outcome, "force_exception"):  # Before pluggy 1.1.
        raise failure
    outcome.force_exception(failure)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("memtally") is None:
        return
    try:
        _arguments_of(item)
    except TypeError as error:
        raise pytest.fail.Exception(f"@pytest.mark.memtally: {error}", pytrace=False) from None


# It is the innermost wrapper, so fixtures and the work of other plugins stay out of the recording.
@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, Any, None]:
    if item.get_closest_marker("memtally") is None:
        yield
        return
    kept = item.config.getoption("--memtally-dir")
    try:
        budgets = _arguments_of(item)
        folder = (
            item.config.invocation_params.dir / kept
            if kept
            else Path(tempfile.mkdtemp(prefix="memtally-test-"))
        )
        folder.mkdir(parents=True, exist_ok=True)
    except (TypeError, OSError) as error:
        _fail((yield), f"@pytest.mark.memtally: {error}")
        return

    capture = folder / _capture_name(item)
    outcome = None
    try:
        with record(
            str(capture).replace("%", "%%"), sample=budgets.pop("sample", None), force=True
        ) as recording:
            outcome = yield
            # Garbage that only waits for the cycle collector is no leak.
            if budgets.keys() & {"max_leaked", "baseline"}:
                gc.collect()
        if outcome.excinfo is None:
            _require_baseline(budgets.get("baseline", []))
            recording.check(**budgets)
    except BudgetError as error:
        kept = True
        _fail(outcome, f"{error}\n\nTo see more: memtally report {shlex.quote(str(capture))}")
    except CaptureError as error:
        outcome = outcome or (yield)
        if outcome.excinfo is None:
            _fail(outcome, f"The memory budget could not be checked.\n{error}")
    finally:
        if not kept:
            shutil.rmtree(folder, ignore_errors=True)
