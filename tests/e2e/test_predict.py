"""What `predict` says to bad input. Its answers are tested with PyTorch, in tests/frameworks."""

import shutil

import pytest
from harness import MEMTALLY, ROOT, run, run_recorded


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("1=run.db 2=run.db", "--at"),
        ("1=run.db 2=run.db --at 4 --fit 1GiB", "--fit"),
        ("1=run.db 2=run.db --at 0", "above 0"),
        ("1=run.db --at 4", "two sizes"),
        ("run.db run.db --at 4", "such as 2=batch2.db"),
        ("0=run.db 2=run.db --at 4", "above 0"),
        ("2=run.db 2=old.db --at 4", "two captures have the size 2"),
        ("1=run.db 2=absent.db --at 4", "absent.db"),
        ("1=run.db 2=run.db --at 4", "no PyTorch tensors"),
        ("1=old.db 2=old.db --at 4", "record it again"),
    ],
)
def test_bad_input_is_named(arguments, complaint):
    run_recorded("true")
    shutil.copy(ROOT / "tests/fixtures/format-2.db", "old.db")
    result = run(MEMTALLY, "predict", *arguments.split())
    assert (result.status, result.out) == (2, "")
    assert complaint in result.err
