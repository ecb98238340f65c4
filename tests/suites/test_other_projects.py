"""Other projects' own test suites give the same results under `memtally run` as without it.

They take minutes, so only `pytest tests/suites` runs them. They need Debian's libpython3.11-testsuite,
python3-numpy, python3-pytest and python3-hypothesis.
"""

from xml.etree import ElementTree

import pytest
from harness import MEMTALLY, report, run

PYTHON = "/usr/bin/python3"
CPYTHON = "threading subprocess signal os mmap ctypes gc multiprocessing_fork multiprocessing_spawn"


def outcomes(path):
    """Each test's name, with the kinds of trouble that a JUnit file gives for it."""
    return {
        (case.get("classname"), case.get("name")): {part.tag for part in case}
        & {"failure", "error", "skipped"}
        for case in ElementTree.parse(path).iter("testcase")
    }


def compare(*command):
    run(*command, "--junit-xml", "alone.xml", timeout=3600)
    run(MEMTALLY, "run", "-o", "run.db", "--", *command, "--junit-xml", "recorded.xml", timeout=3600)
    alone, recorded = outcomes("alone.xml"), outcomes("recorded.xml")
    assert set() in alone.values()
    assert recorded == alone
    assert any(process["allocations"] for process in report()["processes"])
    print(f"{len(alone)} tests, of which {sum(not trouble for trouble in alone.values())} pass either way")


def needs(module):
    if run(PYTHON, "-c", f"import {module}").status != 0:
        pytest.skip(f"{PYTHON} lacks {module}")


@pytest.mark.parametrize("name", CPYTHON.split())
def test_cpython(name):
    needs("test.test_gc")
    compare(PYTHON, "-m", "test", f"test_{name}")


def test_numpy_core():
    needs("numpy, pytest, hypothesis")
    compare(PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "-m", "not slow", "--pyargs", "numpy.core")
