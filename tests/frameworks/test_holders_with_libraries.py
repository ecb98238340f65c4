"""The variable that keeps PyTorch's tensors and graphs is named."""

import pytest
from answers import packages_of
from harness import MIB, WORKLOADS, record, report
from python_programs import PYTHON, require

from holders import CASES, held_by, judge


@pytest.mark.parametrize("source", [case for case in CASES if packages_of(case)], ids=lambda case: case.stem)
def test_the_holder_is_named(source):
    judge(source)


def test_the_leak_of_the_training_run_is_put_down_to_its_list():
    require("torch")
    holders = record(PYTHON, WORKLOADS / "torch_train.py", options=["--holders"])["holders"]
    assert holders[0]["path"][1:] == ["history", "list", "Tensor", "block", "autograd graph", "buffer"]
    # Each step adds a graph of this size. How many the highest look finds depends on the machine's speed.
    assert 3 < held_by("history", holders) / (32.74 * MIB) < 10.1
    assert "held by history" in report()["findings"][0]["evidence"]
