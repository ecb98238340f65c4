"""Fixtures for the tests that drive the built command."""

import os
import resource
import signal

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
