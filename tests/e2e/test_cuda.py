"""CUDA against a simulated driver, and the real ways in which it fails on a machine without one.

The simulation proves decoding and accounting. Only scripts/gpu-checklist can prove how a driver behaves."""

import shutil
import sys
from pathlib import Path

import pytest
from device_harness import PROGRAMS, assert_counters, gap, needs, warned
from harness import MEMTALLY, MIB, ROOT, folded, folded_total, output, report, rows, run, run_recorded

SCENARIOS = PROGRAMS / "cuda_scenarios"
DOUBLES = PROGRAMS / "double"
CUPTI_DOUBLE = DOUBLES / "libcupti.so"
RIVAL = PROGRAMS / "librival_profiler.so"

pytestmark = needs("cuda_scenarios", "built without the CUDA toolkit")
without_driver = pytest.mark.skipif(Path("/proc/driver/nvidia").exists(), reason="there is a driver")


def play(scenario, options=(), **env):
    """The scenario must run as it does unrecorded, whatever becomes of the recording."""
    result = run_recorded(SCENARIOS, scenario, options=options, **env)
    assert result.status == 0, result.err
    assert result.out == "done\n"
    return report()["processes"][0]["devices"]


def check(*budget):
    return run(MEMTALLY, "check", "run.db", *budget).status


def findings():
    return {finding["id"]: finding for finding in report()["findings"]}


def simulate(scenario, complete=True, options=(), **env):
    devices = play(scenario, options, MEMTALLY_CUPTI=str(CUPTI_DOUBLE), **env)
    assert report()["complete"] == complete
    return devices


def test_each_kind_of_device_memory_and_a_failed_allocation():
    first, second = simulate("memory")
    assert_counters(first, alloc_bytes=6465, peak_bytes=6420, free_count=2, leaked_bytes=1305)
    assert_counters(first, alloc_count=6, alloc_failed_bytes=MIB * MIB, pool_peak_bytes=32 * MIB)
    assert_counters(second, alloc_count=1, peak_bytes=77, device_init_time=0, map_count=None)
    startup = first["counters"]
    assert startup["library_init_time"] >= 1e6
    assert startup["device_init_time"] - startup["library_init_time"] >= 2e6
    assert rows("SELECT peak_bytes FROM device_stacks WHERE stack LIKE '%main;%load_weights%'") == [(1000,)]
    assert rows("SELECT live_bytes FROM failures WHERE stack LIKE '%ask_too_much%'") == [(6420,)]


def test_pinned_memory_is_marked_on_the_host_and_is_not_device_memory():
    [device] = simulate("pinned")
    assert_counters(device, pinned_bytes=3 * MIB, pinned_peak_bytes=2 * MIB, peak_bytes=0)
    assert_counters(device, borrowed_count=2, borrowed_peak_bytes=3 * MIB)
    assert folded_total(folded("allocated"), "[backs a device buffer]") == 3 * MIB
    assert "2.00 MiB pinned on the host" in output(MEMTALLY, "report", "run.db")


def test_virtual_memory_that_is_released_while_mapped():
    [device] = simulate("release_then_unmap")
    assert device["name"] == "cuda:1"
    assert_counters(device, alloc_count=3, peak_bytes=6 * MIB, free_count=2, leaked_bytes=2 * MIB)


def test_virtual_memory_that_is_unmapped_first_retained_imported_or_on_the_host():
    device, current = simulate("unmap_then_release")
    assert_counters(device, alloc_count=4, alloc_failed_count=1, peak_bytes=4 * MIB, leaked_bytes=2 * MIB)
    assert_counters(current, peak_bytes=0, pinned_bytes=2 * MIB)


def test_late_unordered_untimed_and_unknown_records():
    [device] = simulate("work")
    assert rows("SELECT name, launches, time_ns FROM kernels ORDER BY time_ns DESC") == [
        ("gemm(float const*, float*)", 1, 1000),
        ("reduce", 2, 500),
        ("stranger", 1, 5),
        ("untimed", 1, 0),
    ]
    assert_counters(device, executed_op_count=5, untimed_count=1, zero_fill_bytes=64, zero_fill_time=9)
    assert_counters(device, to_device_bytes=4000, to_device_time=40, from_device_bytes=500)
    assert_counters(device, device_copy_count=7, device_copy_bytes=67, device_copy_time=76)
    by_operation = rows("SELECT name, launches, kernel_time_ns, transferred_bytes FROM device_operations")
    assert sorted(by_operation) == [("backward", 2, 500, 0), ("forward", 1, 1000, 4000)]
    assert rows("SELECT sum(time_ns) FROM device_stacks WHERE stack LIKE '%main;%::forward%'") == [(1040,)]
    assert folded_total(folded("device-time"), "[unknown];stranger") == 5


def test_records_are_placed_on_the_hosts_clock():
    simulate("work")
    [(upload,)] = rows("SELECT begin_ns FROM spans WHERE kind = 'to_device'")
    [(end,)] = rows("SELECT end_ns FROM processes")
    assert 0 < upload < end


def test_a_graph_counts_when_it_is_replayed_and_not_when_it_is_captured():
    [device] = simulate("graph")
    assert_counters(device, executed_op_count=9, alloc_count=3, peak_bytes=256, leaked_bytes=0)


def test_a_graphs_kernels_belong_to_the_code_that_made_their_nodes():
    simulate("graph")
    times = {
        name: rows(f"SELECT sum(time_ns) FROM device_stacks WHERE stack LIKE '%::{name}%'")[0][0]
        for name in ("attention", "added_by_hand", "replay")
    }
    assert times == {"attention": 30, "added_by_hand": 300, "replay": 3000}
    by_operation = rows("SELECT name, kernel_time_ns FROM device_operations")
    assert sorted(by_operation) == [("attention", 30), ("decode", 3300)]


def test_an_updated_graph_allocates_what_the_new_one_does():
    [device] = simulate("graph_updated")
    assert_counters(device, alloc_count=2, alloc_bytes=101, leaked_bytes=0)


def test_a_refusal_that_the_allocator_got_over_is_listed_but_is_no_finding():
    said = run_recorded(SCENARIOS, "recovered", MEMTALLY_CUPTI=str(CUPTI_DOUBLE)).err
    assert "peak 2.68 GiB on cuda:0" in said and "failed" not in said
    [device] = report()["processes"][0]["devices"]
    assert_counters(device, alloc_failed_count=3, alloc_recovered_count=3)
    assert [failure["is_recovered"] for failure in device["failures"]] == [True, True]
    assert findings() == {}
    assert "3 refused and recovered" in output(MEMTALLY, "report", "run.db")


def test_a_refusal_stands_although_another_thread_or_a_smaller_request_succeeds():
    simulate("not_recovered")
    evidence = findings()["failed-device-request"]["evidence"]
    assert "64.0 MiB" in evidence and "give_up" in evidence and "In all, 2 requests failed" in evidence
    assert rows("SELECT count, bytes FROM failures WHERE NOT is_recovered") == [(2, 64 * MIB)]


def test_a_failure_to_pin_memory_is_the_hosts():
    [device] = simulate("pin_too_much")
    assert_counters(device, alloc_count=1, alloc_failed_count=0, pinned_failed_count=1)
    assert rows("SELECT heap, bytes FROM failures WHERE stack LIKE '%pin_too_much%'") == [("host", MIB * MIB)]
    assert findings() == {}


def test_stream_ordered_memory_is_on_its_pools_or_streams_device_and_a_pool_is_seen_to_grow():
    devices = {device["name"]: device for device in simulate("pools")}
    assert_counters(devices["cuda:0"], peak_bytes=10_000, pinned_bytes=1000, pool_peak_bytes=96 * MIB)
    assert_counters(devices["cuda:1"], peak_bytes=101)
    assert_counters(devices["cuda:2"], peak_bytes=10)


def test_kernels_that_overlap_keep_the_device_busy_for_less_than_their_sum():
    [device] = simulate("overlapping")
    assert_counters(device, executed_op_time=27_000_000)
    assert device["counters"]["kernel_busy_time"] == pytest.approx(21_000_000, abs=200_000)
    assert "4 launches in 27.0 ms, which overlap to 2" in " ".join(
        output(MEMTALLY, "report", "run.db").split()
    )


def test_a_busy_device_loses_nothing_and_cuptis_own_heap_is_not_the_programs():
    [device] = simulate("busy")
    assert_counters(device, executed_op_time=240_010, untimed_count=0)
    assert rows("SELECT name, launches FROM kernels ORDER BY name") == [
        ("a" * 2000, 24_000),
        ("a" * 1999 + "b", 1),
    ]
    assert rows("SELECT peak_bytes FROM processes")[0][0] < MIB


@pytest.mark.parametrize(("scenario", "allocated"), [("memory", 6465), ("graph", 768), ("tiny_copies", 1000)])
def test_memory_can_be_recorded_without_tracing(scenario, allocated):
    device = simulate(scenario, options=["--no-kernels"], DOUBLE_FORBIDS_TRACING="1")[0]
    assert_counters(device, alloc_bytes=allocated, executed_op_count=None, from_device_bytes=None)
    assert report()["warnings"] == []
    assert "kernels and copies not recorded" in " ".join(output(MEMTALLY, "report", "run.db").split())


def test_work_that_was_not_recorded_is_never_shown_as_zero():
    simulate("simple")
    Path("run.db").rename("whole.db")
    said = run_recorded(SCENARIOS, "simple", options=["--no-kernels"], MEMTALLY_CUPTI=str(CUPTI_DOUBLE)).err
    assert "on cuda:0" in said and "launch" not in said
    assert "device_time" not in output(MEMTALLY, "export", "run.db", "--format", "openmetrics")
    compared = output(MEMTALLY, "diff", "whole.db", "run.db", "--json")
    assert "device-peak" in compared and "device-time" not in compared and "executed_op" not in compared


def test_a_setting_that_an_outer_run_left_behind_does_not_turn_kernels_off():
    [device] = simulate("simple", MEMTALLY_NO_KERNELS="1")
    assert_counters(device, executed_op_count=1)


@pytest.mark.parametrize(
    ("library", "script", "sizes", "advice"),
    [
        ("jax_plugins/xla_cuda_plugin.so", "train.py", [60_000], "XLA_PYTHON_CLIENT_PREALLOCATE=false"),
        ("jax_plugins/xla_cuda_plugin.so", "train.py", [1000, 2000, 60_000], None),
        ("tensorflow/libtensorflow_framework.so.2", "train.py", [60_000], "TF_FORCE_GPU_ALLOW_GROWTH"),
        ("torch/libc10_cuda.so", "vllm/runner.py", [1000] * 32, "--gpu-memory-utilization"),
        ("torch/libc10_cuda.so", "train.py", [60_000], None),
    ],
)
def test_a_peak_that_is_only_a_frameworks_share_of_the_device_is_said_to_be(library, script, sizes, advice):
    for name in (library, script):
        Path(name).parent.mkdir(exist_ok=True)
    shutil.copy(PROGRAMS / "libcuda_framework.so", library)
    Path(script).write_text(f"""import ctypes
take = ctypes.CDLL({str(Path(library).resolve())!r}).take_mib
take(1)
def allocate_kv_cache():
    for size in {sizes}:
        take(size)
allocate_kv_cache()""")
    run_recorded(sys.executable, "-S", Path(script).resolve(), MEMTALLY_CUPTI=str(CUPTI_DOUBLE))
    assert rows("SELECT peak_bytes >> 20 FROM heaps WHERE heap = 'cuda:0'") == [(sum(sizes) + 1,)]
    found = findings().get("preallocated")
    assert advice in found["remedy"] if advice else found is None


def test_dropped_records_make_the_capture_incomplete():
    [device] = simulate("dropped", complete=False)
    assert_counters(device, executed_op_count=1)
    assert warned("missing from the figures: 7")
    assert check("--max-peak", "1GiB", "--max-growth", "1GiB", "--max-device-peak", "1000") == 0


def test_a_reset_ends_the_blocks_and_loses_no_record():
    [device] = simulate("reset")
    assert_counters(device, executed_op_count=2, free_count=1, peak_bytes=1000, leaked_bytes=20)


def test_a_forked_child_makes_no_cupti_call():
    [device] = simulate("forked")
    assert_counters(device, executed_op_count=1, alloc_count=1)
    assert report()["processes"][1]["devices"] == report()["warnings"] == []


def test_work_that_is_pending_at_exit_is_counted_without_a_time():
    [device] = simulate("exit_with_work_pending")
    assert_counters(device, executed_op_count=2, executed_op_time=10, untimed_count=1)
    assert warned("no device time")


@pytest.mark.parametrize(
    ("scenario", "env", "launches"),
    [
        ("exit_without_handlers", {}, 2),
        ("exit_without_handlers", {"IN_A_FORKED_CHILD": "1"}, 2),
        ("exit_in_signal_handler", {}, 2),
        ("exec_with_work_pending", {}, 3),
    ],
)
def test_an_end_without_exit_handlers_loses_nothing(scenario, env, launches):
    simulate(scenario, **env)
    [device] = [device for process in report()["processes"] for device in process["devices"]]
    assert_counters(device, executed_op_count=launches, executed_op_time=10)
    assert check("--max-peak", "1GiB", "--max-device-peak", "1000") == 0


def test_a_signal_loses_the_buffer_that_was_kept_back_but_no_figure_of_memory():
    assert run_recorded(SCENARIOS, "terminated", MEMTALLY_CUPTI=str(CUPTI_DOUBLE)).status == 143
    assert_counters(report()["processes"][0]["devices"][0], executed_op_count=1, alloc_count=2)
    assert warned("when the process ended: 2") and not report()["complete"]
    assert [report()["coverage"][figures]["accuracy"] for figures in ("heap", "device")] == ["exact", "exact"]


@pytest.mark.parametrize("scenario", ["exit_with_work_pending", "exit_without_handlers"])
def test_a_flush_that_hangs_does_not_hold_up_the_exit(scenario):
    simulate(scenario, complete=False, DOUBLE_HANGS_IN_FLUSH="1")
    assert warned("when the process ended: 2")


WAYS_TO_CUPTI = {
    "loaded later": {},
    "loaded first": {"LD_PRELOAD": str(RIVAL)},
    "dlsym": {"RIVAL_USES_DLSYM": "1"},
}


@pytest.mark.parametrize("way", WAYS_TO_CUPTI)
def test_a_programs_own_trace_works_and_device_memory_is_still_recorded(way):
    [device] = simulate("rival_traces", complete=False, RIVAL_PROFILER=str(RIVAL), **WAYS_TO_CUPTI[way])
    assert_counters(device, executed_op_count=2, alloc_bytes=1020, leaked_bytes=1020)
    assert warned("its own CUPTI trace")
    assert warned("takes its records: 2")
    assert check("--max-peak", "1GiB", "--max-device-peak", "1020") == 0


def test_a_programs_own_trace_takes_nothing_from_a_recording_of_memory_alone():
    [device] = simulate("rival_traces", options=["--no-kernels"], RIVAL_PROFILER=str(RIVAL))
    assert_counters(device, alloc_bytes=1020)
    assert report()["warnings"] == []


@pytest.mark.parametrize("way", WAYS_TO_CUPTI)
def test_a_programs_own_subscription_works_and_ends_the_recording_of_the_device_alone(way):
    [device] = simulate("rival_subscribes", complete=False, RIVAL_PROFILER=str(RIVAL), **WAYS_TO_CUPTI[way])
    assert_counters(device, executed_op_count=2, alloc_bytes=1000, leaked_bytes=None)
    assert "subscribed to CUPTI itself" in gap("cuda")
    assert rows("SELECT sum(peak_bytes), sum(leaked_bytes) FROM device_stacks") == [(1000, 0)]
    assert (check("--max-peak", "1GiB"), check("--max-device-peak", "1GiB")) == (0, 2)


def test_a_handover_that_hangs_in_cupti_lets_the_program_go_on():
    [device] = simulate(
        "rival_subscribes", complete=False, RIVAL_PROFILER=str(RIVAL), DOUBLE_HANGS_IN_DISABLE="1"
    )
    assert_counters(device, executed_op_count=2)


def test_a_program_may_shut_cupti_down():
    [device] = simulate("finalised", complete=False)
    assert_counters(device, executed_op_count=2, leaked_bytes=None)
    assert "shut CUPTI down" in gap("cuda")


def test_launches_that_are_never_reported_are_a_loss():
    simulate("records_taken_unseen", complete=False)
    assert warned("takes its records: 3")


def test_a_cupti_that_shuts_itself_down_is_a_loss():
    [device] = simulate("fatal_error", complete=False)
    assert_counters(device, executed_op_count=1, alloc_bytes=1000)
    assert "out of buffers" in gap("cuda")


def test_findings_name_the_code_that_copies():
    simulate("tiny_copies")
    found = findings()
    assert "2,000 copies" in found["tiny-copies"]["evidence"]
    assert "tiny_copies" in found["tiny-copies"]["evidence"]
    assert "tiny_copies" in found["transfers-dominate"]["evidence"]


def test_a_device_has_the_drivers_name_and_its_uuid_as_nvidia_smi_writes_it():
    whole, partition = simulate("memory", LD_PRELOAD=str(DOUBLES / "libcuda.so.1"))
    assert whole["name"] == "Simulated GPU (cuda:0)"
    assert whole["uuid"] == "GPU-00112233-4455-6677-8899-aabbccddeeff"
    assert partition["uuid"] == "MIG-02132435-4657-6879-8a9b-acbdcedff001"
    assert rows("SELECT uuid FROM devices") == [(whole["uuid"],), (partition["uuid"],)]
    assert simulate("simple")[0]["uuid"] is None


def test_an_unknown_version_is_recorded_with_a_warning():
    assert simulate("simple", DOUBLE_FROM_THE_FUTURE="1")
    assert warned("150000")


@pytest.mark.parametrize(
    ("fault", "reason"), [("DOUBLE_SLOT_TAKEN", "another tool"), ("DOUBLE_NO_PRIVILEGES", "administrators")]
)
def test_a_refusal_is_not_recorded_rather_than_zero(fault, reason):
    assert play("simple", MEMTALLY_CUPTI=str(CUPTI_DOUBLE), **{fault: "1"}) == []
    assert reason in gap("cuda")
    assert reason in " ".join(output(MEMTALLY, "report", "run.db").split())


@pytest.mark.parametrize("way", ["loaded", "wheel", "soname"])
def test_cupti_is_found(way):
    runtime = Path.cwd() / "nvidia/cuda_runtime/lib/libcudart.so.12"
    for source, copy in (
        (CUPTI_DOUBLE, Path("nvidia/cuda_cupti/lib/libcupti.so.12")),
        (DOUBLES / "libcuda.so.1", runtime),
    ):
        copy.parent.mkdir(parents=True)
        shutil.copy(source, copy)
    env = {
        "loaded": {"LD_PRELOAD": str(CUPTI_DOUBLE)},
        "wheel": {"LD_PRELOAD": str(runtime)},
        "soname": {"LD_LIBRARY_PATH": str(DOUBLES)},
    }[way]
    [device] = play("simple", **env)
    assert_counters(device, executed_op_count=1)


def test_an_older_cupti_is_tried_if_the_driver_refuses_the_newest():
    for major in (12, 13):
        shutil.copy(CUPTI_DOUBLE, f"libcupti.so.{major}")
    [device] = play("simple", LD_LIBRARY_PATH=str(Path.cwd()), DOUBLE_TOO_NEW_IF_NAMED=".13")
    assert_counters(device, executed_op_count=1)


def test_a_missing_cupti_is_named():
    assert play("simple", MEMTALLY_CUPTI="/no/libcupti.so") == []
    assert "/no/libcupti.so" in gap("cuda")


def test_the_flag_leaves_cupti_to_other_tools():
    assert play("simple", options=["--no-cuda"], LD_LIBRARY_PATH=str(DOUBLES)) == []


@without_driver
def test_the_real_cupti_refuses_without_a_driver():
    assert play("simple") == []
    assert "no driver" in gap("cuda")


@without_driver
@pytest.mark.skipif(not shutil.which("nvcc"), reason="nvcc is not on the PATH")
def test_without_a_driver_the_checklist_stops_and_its_real_programs_are_not_recorded():
    result = run(ROOT / "scripts/gpu-checklist", "--memtally", MEMTALLY, "--keep", ".")
    assert result.status == 2
    assert "no usable GPU" in result.err

    toolkit = Path(shutil.which("nvcc")).resolve().parent.parent
    Path("stub").mkdir()
    Path("stub/libcuda.so.1").symlink_to(toolkit / "lib64/stubs/libcuda.so")
    for program, search, error in (("./static", "", 35), ("./shared", "", 35), ("./static", "stub", 34)):
        result = run_recorded(program, "simple", LD_LIBRARY_PATH=search)
        assert result.status == 1
        assert f"gave error {error}" in result.err
        assert "driver" in gap("cuda")
    text = output(MEMTALLY, "report", "run.db", "--rows", "1000")
    assert "allocate (known_calls.cu" in text
    assert "libcudart_static" not in text


def test_the_checklists_recorder_saves_callbacks_and_records():
    output(SCENARIOS, "simple", CUDA_INJECTION64_PATH=str(PROGRAMS / "libstream_recorder.so"))
    lines = [line.split() for line in Path("cupti-stream.txt").read_text().splitlines()]
    assert lines[1][:3] == ["callback", "cuMemAlloc_v2", "exit"]
    assert lines[-1][0] == "buffer"
    assert len(lines[-1][2]) == 2 * int(lines[-1][1]) > 0
