"""Fixtures for the tests that drive the built command."""

import resource

import pytest

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
