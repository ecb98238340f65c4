"""What the tests of OpenCL, CUDA and NVTX share."""

import pytest
from harness import BUILD, report, rows

PROGRAMS = BUILD / "tests/programs/devices"


def needs(program, reason):
    return pytest.mark.skipif(not (PROGRAMS / program).exists(), reason=reason)


def assert_counters(device, **expected):
    assert {name: device["counters"].get(name) for name in expected} == expected


def gap(api):
    """Why the capture says that an API was not recorded."""
    [(reason,)] = rows(f"SELECT text FROM warnings WHERE text LIKE '{api} was not recorded: %'")
    return reason


def warned(text):
    return any(text in warning for warning in report()["warnings"])
