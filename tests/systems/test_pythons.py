"""The wheel in each CPython. The truth is the interpreter's own traceback, as in test_python_frames.py."""

import json
import sys
from pathlib import Path

import pytest
from harness import ROOT, folded_total, output
from python_programs import script
from system_harness import conda, succeed

KNOWN = ["3.10", "3.11", "3.12", "3.13", "3.14"]
OTHERS = ["3.9", "3.13t", "3.14t", "3.15"]


def cpython(version):
    package = "python-freethreading" if version.endswith("t") else "python"
    python = conda(f"python-{version}", f"{package}={version.rstrip('t')}") / "bin/python"
    ask = "import sys; print('%d.%d' % sys.version_info[:2] + sys.abiflags)"
    assert output(python, "-c", ask) == f"{version}\n"
    return python


@pytest.mark.parametrize("version", KNOWN)
def test_frames_and_lines_are_those_of_the_traceback(version, env):
    tests = ROOT / "tests/e2e/test_python_frames.py"
    pytest_there = (sys.executable, "-m", "pytest", "--quiet", "--basetemp", Path.cwd() / "scratch")
    succeed(*pytest_there, tests, MEMTALLY_BUILD_DIR=str(env), ML_PYTHON=str(cpython(version)))


@pytest.mark.parametrize("version", [*KNOWN, "3.13t", "3.14t", "3.15"])
def test_small_objects_and_cycles_are_seen(version, env):
    tests = ROOT / "tests/e2e/test_python_objects.py"
    pytest_there = (sys.executable, "-m", "pytest", "--quiet", "--basetemp", Path.cwd() / "scratch")
    succeed(*pytest_there, tests, MEMTALLY_BUILD_DIR=str(env), ML_PYTHON=str(cpython(version)))


@pytest.mark.parametrize("version", KNOWN)
def test_holders_are_named(version, env):
    tests = (ROOT / "tests/e2e/test_holders.py", "-k", "is_named")
    pytest_there = (sys.executable, "-m", "pytest", "--quiet", "--basetemp", Path.cwd() / "scratch")
    succeed(*pytest_there, *tests, MEMTALLY_BUILD_DIR=str(env), ML_PYTHON=str(cpython(version)), CI="")


@pytest.mark.parametrize("version", OTHERS)
def test_another_version_has_the_right_frames_or_a_warning(version, env):
    memtally = env / "bin/memtally"
    job = script("def load():\n    return bytearray(50_000_000)\nkept = load()\nprint('ok')")
    assert output(memtally, "run", "-o", "run.db", "--", cpython(version), job) == "ok\n"
    peak = output(memtally, "export", "run.db", "--format", "folded", "--metric", "peak")
    assert folded_total(peak) >= 50_000_000
    warnings = json.loads(output(memtally, "report", "run.db", "--json"))["warnings"]
    if "job.py" in peak:
        assert any("<module> (job.py:3)" in line and "load (job.py:2)" in line for line in peak.splitlines())
        assert warnings == []
    else:
        assert any("Python" in text and version.rstrip("t") in text for text in warnings)
