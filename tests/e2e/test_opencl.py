"""OpenCL on PoCL, whose own trace of the same run is the oracle."""

import importlib.util
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from device_harness import PROGRAMS, assert_counters, gap, needs, warned
from harness import (
    BUILD,
    MEMTALLY,
    MIB,
    WORKLOADS,
    folded,
    folded_total,
    output,
    record,
    report,
    rows,
    run_recorded,
)

POCL = Path("/etc/OpenCL/vendors/pocl.icd")
SCENARIOS = PROGRAMS / "opencl_scenarios"
ROWS = {
    "ndrange_kernel": "executed_op",
    "write_buffer": "to_device",
    "read_buffer": "from_device",
    "map_buffer": "map",
    "unmap_mem_object": "map",
}

pytestmark = [
    needs("opencl_scenarios", "built without OpenCL"),
    pytest.mark.skipif(not POCL.exists(), reason="PoCL is not installed"),
]


@pytest.fixture(autouse=True)
def only_pocl(monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(POCL))
    monkeypatch.setenv("POCL_CACHE_DIR", str(BUILD / "tests/pocl-cache"))
    monkeypatch.setenv("PYOPENCL_NO_CACHE", "1")


def only_device(*command, **env):
    [device] = record(*command, **env)["devices"]
    return device


def traced_counters(trace):
    counters, started = Counter(), {}
    for line in trace.splitlines():
        if line.startswith("DEP"):
            continue
        time, event, _, _, command, status = line.split(" | ")[:6]
        if status == "running":
            started[event] = int(time)
        if status != "complete" or command not in ROWS:
            continue
        counters[ROWS[command] + "_time"] += int(time) - started[event]
        counters[ROWS[command] + "_count"] += command != "unmap_mem_object"
        if size := re.search(r"size=(\d+)", line):
            counters[ROWS[command] + "_bytes"] += int(size[1])
    return counters


def assert_agrees_with_pocl(*command):
    device = only_device(*command, POCL_TRACING="text", POCL_TRACING_OPT="trace.txt")
    trace = Path("trace.txt").read_text()
    truth = traced_counters(trace)
    assert truth["executed_op_time"] > 0
    assert_counters(device, **truth, untimed_count=0)
    launches = Counter(re.findall(r"ndrange_kernel \| complete .* name=(\w+)", trace))
    assert dict(rows("SELECT name, launches FROM kernels")) == launches
    assert folded_total(folded("device-time")) == sum(truth[name] for name in truth if name.endswith("_time"))
    assert folded_total(folded("transferred")) == truth["to_device_bytes"] + truth["from_device_bytes"]
    assert folded_total(folded("device-peak")) == device["counters"]["peak_bytes"] > 0
    assert 0 < device["counters"]["kernel_busy_time"] <= truth["executed_op_time"]
    assert 0 < device["counters"]["library_init_time"] < device["counters"]["device_init_time"]
    return device


@pytest.mark.parametrize(
    "command",
    [
        "clpeak --kernel-latency",
        "clblast_tuner_xdot -n 4096 -runs 2",
        "clblast_tuner_xger -m 64 -n 64 -runs 1 -fraction 64",
    ],
)
def test_real_programs_agree_with_the_drivers_trace(command):
    words = command.split()
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    assert_agrees_with_pocl(*words)


@pytest.mark.skipif(not importlib.util.find_spec("pyopencl"), reason="PyOpenCL is not installed")
def test_pyopencl_agrees_with_the_drivers_trace_and_has_python_stacks():
    device = assert_agrees_with_pocl(sys.executable, WORKLOADS / "opencl_saxpy.py")
    assert_counters(device, alloc_count=6, alloc_bytes=6 * MIB)
    assert folded_total(folded("transferred"), "main;upload") == 6 * MIB


def test_a_buffer_lives_until_the_driver_ends_it():
    device = only_device(SCENARIOS, "lifetime")
    assert_counters(device, alloc_bytes=1230, free_count=2, peak_bytes=1200, leaked_bytes=30)
    assert_counters(device, borrowed_bytes=MIB, to_device_bytes=200, to_device_time=0, untimed_count=0)
    assert_counters(device, alloc_count=4, alloc_failed_bytes=MIB * MIB, evict_count=None)
    assert folded_total(folded("device-peak"), "main") == 1200
    assert rows("SELECT max(device_bytes) FROM timeline") == [(1200,)]
    assert rows("SELECT leaked_bytes FROM device_stacks WHERE stack LIKE '%never_released%'") == [(30,)]
    assert rows("SELECT peak_bytes FROM device_stacks WHERE stack LIKE '%short_lived%'") == [(1000,)]
    assert rows("SELECT bytes FROM failures WHERE stack LIKE '%ask_too_much%'") == [(MIB * MIB,)]


def test_each_kind_of_command_has_its_own_row_and_refused_ones_have_none():
    device = only_device(SCENARIOS, "commands")
    assert_counters(device, zero_fill_bytes=4096, to_device_bytes=128, device_copy_bytes=1000, map_bytes=77)
    assert_counters(device, from_device_count=1, from_device_bytes=1024, alloc_bytes=9216, untimed_count=0)
    spans = rows("SELECT name, begin_ns, duration_ns FROM spans WHERE device = 0")
    assert {name for name, _, _ in spans} == {"fill", "upload", "copy", "map", "unmap or migrate", "download"}
    [(end,)] = rows("SELECT end_ns FROM processes")
    assert all(0 < begin <= begin + duration <= end for _, begin, duration in spans)


def test_shared_virtual_memory_and_the_direction_of_its_copies():
    device = only_device(SCENARIOS, "shared_memory")
    assert_counters(device, peak_bytes=1500, leaked_bytes=0, alloc_failed_count=1)
    assert_counters(device, to_device_bytes=10, device_copy_bytes=20, from_device_bytes=30)


def test_host_memory_that_backs_a_buffer_is_marked():
    only_device(SCENARIOS, "backing")
    assert folded_total(folded("leaked"), "[backs a device buffer]") == 3 * MIB


def test_an_upload_without_a_time_is_in_no_bandwidth():
    device = only_device(SCENARIOS, "backing")
    assert_counters(device, to_device_bytes=MIB + 1, to_device_untimed_bytes=MIB)
    assert not re.search("[GT]iB/s", output(MEMTALLY, "report", "run.db"))


def test_the_summary_and_the_report_show_the_devices_of_every_process():
    result = run_recorded("sh", "-c", f"'{SCENARIOS}' lifetime && '{SCENARIOS}' backing")
    assert re.search(r"peak 3.00 MiB on .* \(opencl\)", result.err)
    text = output(MEMTALLY, "report", "run.db")
    assert re.search(r"Devices in other processes\n.*\n +(1.17 KiB|3.00 MiB) ", text)
    assert re.search(r"copied +copies +where.*\n.* buffer \(opencl_scenarios.cpp", text)


def test_the_program_cannot_tell_that_its_queues_are_profiled():
    assert run_recorded(SCENARIOS, "queues").out == output(SCENARIOS, "queues")
    assert_counters(report()["processes"][0]["devices"][0], to_device_count=8, untimed_count=0)


def test_a_cancelled_command_is_counted_and_does_not_hold_up_the_exit():
    assert_counters(only_device(SCENARIOS, "cancelled"), to_device_count=1, to_device_time=0, untimed_count=1)
    assert warned("no device time")


def test_an_extension_function_that_passes_the_layer_by_is_named():
    only_device(SCENARIOS, "extension")
    assert warned("clEnqueueCommandBufferKHR")


def test_a_program_that_uses_dlopen_is_seen():
    assert_counters(only_device(PROGRAMS / "opencl_by_dlopen"), leaked_bytes=12345)


def test_a_program_may_close_the_loader_before_a_command_ends_and_open_it_again():
    device = only_device(PROGRAMS / "opencl_by_dlopen", "close")
    assert_counters(device, leaked_bytes=2 * 12345, to_device_bytes=100, untimed_count=0)


def test_memory_can_be_recorded_without_touching_commands():
    device = only_device(SCENARIOS, "lifetime", options=["--no-kernels"])
    assert_counters(device, alloc_bytes=1230, peak_bytes=1200, leaked_bytes=30, to_device_count=None)
    device = only_device(SCENARIOS, "commands", options=["--no-kernels"])
    assert_counters(device, alloc_bytes=9216, map_count=None, executed_op_count=None, untimed_count=None)
    assert rows("SELECT * FROM spans") == rows("SELECT * FROM warnings") == []
    assert run_recorded(SCENARIOS, "queues", options=["--no-kernels"]).out == output(SCENARIOS, "queues")


def test_a_runtime_that_also_reports_is_counted_once():
    real, simulated = record(SCENARIOS, "runtime")["devices"]
    assert (real["api"], simulated["name"]) == ("opencl", "simulated")
    assert_counters(real, alloc_count=4, peak_bytes=4 * 4096, to_device_count=4, alloc_reuse_count=4)
    assert_counters(simulated, peak_bytes=4096, executed_op_time=700, evict_count=0)
    assert folded_total(folded("device-peak"), "main") == 5 * 4096
    assert folded_total(folded("device-time"), "main;gemm") == 700


def test_a_layer_that_never_started_is_not_recorded_rather_than_zero():
    assert record("env", "-u", "OPENCL_LAYERS", SCENARIOS, "lifetime")["devices"] == []
    assert "never started" in gap("opencl")


def test_the_flag_turns_it_off():
    assert record(SCENARIOS, "lifetime", options=["--no-opencl"])["devices"] == []
    assert "--no-opencl" in gap("opencl")


def test_a_program_without_devices_has_none_and_loads_nothing():
    maps = run_recorded("cat", "/proc/self/maps").out
    assert "memtally" in maps
    assert not re.search("libOpenCL|libcupti|libcuda", maps)
    assert rows("SELECT * FROM devices") == rows("SELECT * FROM warnings") == []
