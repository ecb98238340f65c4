"""What keeps rising is growth. Start-up, caches that level off and temporaries are not."""

import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import MIB, WORKLOADS, build, record, scenario


def sites(process):
    return [frame for entry in process["growth"] for frame in entry["stack"] if frame.startswith("site_")]


def test_a_leak_that_is_freed_before_exit():
    process = record(build(WORKLOADS / "steady_leak.c"))
    assert sites(process) == ["site_leak"]
    assert 24 * MIB <= process["growth"][0]["bytes"] <= 32 * MIB
    assert process["growth"][0]["bytes_per_second"] > 0
    assert process["leaked_bytes"] < MIB


@pytest.mark.parametrize(
    ("pattern", "size"), [("small_leak", 256), ("late_leak", 65536), ("doubling_vector", 65536)]
)
def test_growth(pattern, size):
    assert sites(record(*scenario("patterns", pattern, size))) == ["site_suspect"]


def test_shared_memory_from_before_the_job_counts_only_while_it_is_mapped():
    source = """import mmap, os, sys, time
for name in os.listdir(sys.argv[1]):
    with open(os.path.join(sys.argv[1], name), "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
        pages.find(b"x")
    time.sleep(0.03)"""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        for number in range(50):
            Path(folder, str(number)).write_bytes(b"s" * (MIB // 2))
        time.sleep(0.05)
        assert [
            each for each in record(sys.executable, "-c", source, folder)["growth"] if each["bytes"] > MIB
        ] == []


def test_a_mapping_that_grows_in_place():
    assert sites(record(*scenario("patterns", "growing_mapping", 65536))) == ["site_remap"]


@pytest.mark.parametrize("pattern", ["start_up", "cache", "batches"])
def test_not_growth(pattern):
    assert sites(record(*scenario("patterns", pattern, MIB))) == []
