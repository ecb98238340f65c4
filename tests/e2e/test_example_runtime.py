"""The example runtime, recorded: the pool, a real OpenCL device, and every part of the library at once."""

import re

from harness import BUILD, largest, report, run_recorded

# What the pool never does.
UNUSED = ("alloc_recovered_", "device_copy_", "map_", "leaked_", "untimed_", "borrowed_")


def test_the_example_trains_within_its_budget_and_moves_every_counter():
    result = run_recorded(
        BUILD / "bin/memtally-example-runtime", POCL_CACHE_DIR=str(BUILD / "tests/pool/pocl")
    )
    assert result.status == 0, result.out + result.err
    assert "the weights match the host's" in result.out
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", result.out)]
    assert losses[-1] < losses[0] / 5

    summary = report()
    assert summary["complete"], summary["warnings"]
    process = largest(summary)
    counters = {counter["name"]: counter["value"] for counter in process["counters"]}
    assert (counters["retries"], counters["examples"]) == (2, 30 * 256)
    assert abs(counters["loss"] - losses[-1]) < 1e-4

    (device,) = (each["counters"] for each in process["devices"] if "evict_count" in each["counters"])
    assert [name for name, value in device.items() if not value and not name.startswith(UNUSED)] == []
    assert device["alloc_success_count"] == device["free_count"]
    assert device["peak_bytes"] <= 768 << 10

    buffers = {buffer["name"]: buffer for buffer in process["buffers"]}
    assert (buffers["clicks"]["dtype"], buffers["clicks"]["shape"]) == ("f32", [256, 512])
    assert all(buffer["site"].startswith("device_runtime.") for buffer in buffers.values())
    assert sum(buffer["bytes"] for buffer in buffers.values()) <= device["peak_bytes"]
