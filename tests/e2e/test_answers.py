"""Users' problems get the right answer, and healthy programs get none. These need no framework."""

import pytest
from answers import CASES, judge, packages_of


@pytest.mark.parametrize(
    "source", [case for case in CASES if not packages_of(case)], ids=lambda case: case.stem
)
def test_the_answer_is_right(source):
    judge(source)
