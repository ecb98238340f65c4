"""NVTX ranges, through the real headers."""

from device_harness import PROGRAMS, needs, warned
from harness import folded, folded_total, output, record, rows, run_recorded

RANGES = PROGRAMS / "nvtx_ranges"

pytestmark = needs("nvtx_ranges", "built without NVTX's headers")


def test_ranges_are_operations_that_own_their_allocations():
    assert run_recorded(RANGES).out == output(RANGES)
    found = {
        name: rest for name, *rest in rows("SELECT name, category, calls, allocated_bytes FROM operations")
    }
    assert found.pop("crosses threads")[2] < 1 << 20
    assert found == {
        "outer": ["nvtx", 1, 100],
        "größe ✓ 🙂": ["nvtx", 1, 200],
        "scoped": ["nvtx", 3, 900],
        "registered": ["engine", 1, 400],
        "ends first": ["nvtx", 1, 0],
        "ends last": ["engine", 1, 500],
    }
    assert folded_total(folded("op-time"), "main;outer") > 0
    assert rows("SELECT max(begin_ns + duration_ns) FROM spans") < rows("SELECT end_ns FROM processes")


def test_the_flag_turns_it_off():
    record(RANGES, options=["--no-nvtx"])
    assert rows("SELECT * FROM operations") == []


def test_another_tools_injection_is_left_in_place():
    record(RANGES, NVTX_INJECTION64_PATH="/opt/other.so")
    assert rows("SELECT * FROM operations") == []
    assert warned("NVTX_INJECTION64_PATH")
