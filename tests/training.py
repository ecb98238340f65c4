"""What the tests of roles, predictions and PyTorch's CUDA allocator share."""

import json
import os
from pathlib import Path

import pytest
from harness import MEMTALLY, largest, output, report, run_recorded

# tests/programs/cuda_standin/make.py writes such an interpreter.
CUDA_PYTHON = os.environ.get("CUDA_PYTHON")
needs_standin = pytest.mark.skipif(not CUDA_PYTHON, reason="CUDA_PYTHON is not set")


def nvml_environment():
    """Gives memtally itself the stand-in for NVML."""
    Path("state").mkdir(exist_ok=True)
    return {"LD_LIBRARY_PATH": str(Path(CUDA_PYTHON).parents[1] / "standin"), "STANDIN_STATE": "state"}


def record_on_standin(*arguments, status=0, capture="run.db", **env):
    """Returns what the program printed, and its entry in the report."""
    result = run_recorded(CUDA_PYTHON, *arguments, capture=capture, **nvml_environment(), **env)
    assert result.status == status, result.err
    return result.out, largest(report(capture))


def role_peaks(process, device=None):
    return {row["role"]: row["peak_bytes"] for row in process["roles"] if row["device"] == device}


def module_row(process, name, model=None, device=None):
    rows = (row for row in process["modules"] if (row["name"], row["device"]) == (name, device))
    (row,) = (row for row in rows if model in (None, row["model"]))
    return row


def tensor_peak(process, device=None):
    return sum(row["at_peak_bytes"] for row in process["roles"] if row["device"] == device)


def predict(*arguments):
    return json.loads(output(MEMTALLY, "predict", *arguments, "--json"))
