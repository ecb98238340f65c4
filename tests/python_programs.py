"""Writes and records Python programs. ML_PYTHON names the interpreter that runs them."""

import functools
import os
import textwrap
from pathlib import Path

import pytest
from harness import folded, record, report, run

PYTHON = os.environ.get("ML_PYTHON", "/usr/bin/python3")


@functools.cache
def can_import(module):
    return run(PYTHON, "-c", f"import importlib.util as u; exit(not u.find_spec({module!r}))").status == 0


def require(*modules):
    for module in modules:
        if not can_import(module):
            pytest.skip(f"{PYTHON} has no {module}")


def require_downloads():
    if os.environ.get("DOWNLOAD_MODELS") != "1":
        pytest.skip("it downloads a model: set DOWNLOAD_MODELS=1")


def script(source, name="job.py"):
    Path(name).write_text(textwrap.dedent(source).lstrip("\n"))
    return name


def line_with(text, name="job.py"):
    (number,) = (n for n, line in enumerate(Path(name).read_text().splitlines(), 1) if text in line)
    return number


def unexpected_warnings():
    """PyPI's PyTorch has CUDA code, which needs a driver, and runs the static ldconfig as it is imported."""
    expected = ("loaded no NVIDIA driver", "ldconfig (pid")
    return [text for text in report()["warnings"] if not any(words in text for words in expected)]


def record_script(source, *arguments, options=(), **env):
    """Returns the report of the largest process, having checked that nothing was left unrecorded."""
    process = record(PYTHON, script(source), *arguments, options=options, **env)
    assert options or unexpected_warnings() == []
    return process


def stacks_of(least_bytes, metric="allocated"):
    """The stacks with at least that many bytes, as lists of frames, by their bytes."""
    pairs = (line.rsplit(" ", 1) for line in folded(metric).splitlines())
    return {int(value): stack.split(";") for stack, value in pairs if int(value) >= least_bytes}


def kinds(buffers, least_bytes=0):
    return {(b["dtype"], tuple(b["shape"] or ()), b["op"]) for b in buffers if b["bytes"] >= least_bytes}
