"""Fixtures for the tests that drive the built command."""

import os
import resource
import signal
from pathlib import Path

import pytest

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
# A shell ignores these in a background job, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
# Reports wrap at this width, and readline exports it to pytest's workers.
os.environ.pop("COLUMNS", None)
os.environ.pop("LINES", None)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Some tests run pytest themselves, which must not get the options of this one.
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)


def fail_if_skipped_in_ci(report):
    """A missing tool must not quietly take its tests out of CI."""
    if not report.skipped or hasattr(report, "wasxfail") or os.environ.get("CI") != "true":
        return report
    allowed = Path(__file__).with_name("allowed_skips.txt")
    _, _, reason = report.longrepr
    if not any(line in reason for line in allowed.read_text().splitlines() if line and line[0] != "#"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI for a reason that is not in {allowed}: {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))
