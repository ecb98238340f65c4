"""The wheel that these tests try. scripts/test-systems runs them."""

import os
import platform
import sys
from pathlib import Path

import pytest
from system_harness import build_wheel, succeed


@pytest.fixture(scope="session")
def wheel():
    return build_wheel(platform.machine(), *os.environ.get("MEMTALLY_WHEEL_OPTIONS", "").split())


@pytest.fixture(scope="session")
def env(wheel, tmp_path_factory) -> Path:
    """A virtual environment on this machine that has the wheel."""
    folder = tmp_path_factory.mktemp("env")
    succeed(sys.executable, "-m", "venv", folder)
    succeed(folder / "bin/pip", "install", "--no-index", "--no-compile", wheel)
    return folder
