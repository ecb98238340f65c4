"""Each finding about host memory appears for a program with that habit, and its remedy works."""

import re
import shutil
from pathlib import Path

import pytest
from harness import MEMTALLY, MIB, ROOT, build, output, report, run_recorded


@pytest.fixture(scope="module")
def habits(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("habits"))
        return build(ROOT / "tests/programs/specimens/habits.c")


def observe(*command, **env):
    """The findings by id, and the process."""
    run_recorded(*command, **env)
    job = report()
    return {finding["id"]: finding for finding in job["findings"]}, job["processes"][0]


@pytest.mark.parametrize(
    ("habit", "name", "evidence", "remedy", "figure"),
    [
        ("scatter", "kept-by-allocator", "kept by glibc", "malloc_trim(0)", lambda p: p["peak_rss_bytes"]),
        ("chain", "padding", r"About 4[678]\.\d MiB", "an array", lambda p: p["peak_rss_bytes"]),
        ("scan", "mapped-files", "table.bin", "MADV_DONTNEED", lambda p: p["peak_rss_bytes"]),
        ("bypass", "untracked", "48.0 MiB", "mmap", lambda p: p["rss"]["untracked"]),
        ("hoard", "growth", r"hoard \(habits.c:", "free it", lambda p: p["peak_rss_bytes"]),
        ("churn", "temporaries", "200,000", "reuse", lambda p: p["allocations"]),
        ("gulp", "failed-request", "1.00 GiB failed in gulp", "pieces", lambda p: p["exit_status"]),
        ("crowd", "failed-request", "240 MiB live", "hold less", lambda p: p["exit_status"]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isalpha() else "",
)
def test_a_change_to_the_code_mends_it(habits, habit, name, evidence, remedy, figure):
    found, before = observe(habits, habit)
    assert list(found) == [name]
    assert re.search(evidence, found[name]["evidence"]) and remedy in found[name]["remedy"]
    found, after = observe(habits, habit, "mended")
    assert not found
    assert figure(after) < 0.65 * figure(before)


@pytest.mark.parametrize(
    ("allocator", "library"),
    [
        ("glibc", ""),
        ("jemalloc", "libjemalloc.so.2"),
        ("tcmalloc", "libtcmalloc_minimal.so.4"),
        ("mimalloc", "libmimalloc.so.2"),
    ],
)
def test_the_setting_that_is_advised_makes_the_allocator_let_go(habits, allocator, library):
    found, before = observe(habits, "scatter", LD_PRELOAD=library)
    finding = found["kept-by-allocator"]
    assert f"kept by {allocator}" in finding["evidence"]
    settings = dict(re.findall(r"([A-Z_]+)=([\w:]+)", finding["remedy"]))
    found, after = observe(habits, "scatter", LD_PRELOAD=library, **settings)
    assert not found
    assert after["peak_rss_bytes"] < before["peak_rss_bytes"] - 40 * MIB


@pytest.fixture(scope="module")
def device_habits(tmp_path_factory):
    if not (Path("/etc/OpenCL/vendors/pocl.icd").exists() and Path("/usr/include/CL/cl.h").exists()):
        pytest.skip("needs PoCL and OpenCL's headers")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("device_habits"))
        return build(ROOT / "tests/programs/specimens/device_habits.c", "-lOpenCL")


@pytest.mark.parametrize(
    ("habit", "name", "remedy", "counter"),
    [
        ("dribble", "tiny-copies", "one buffer", "to_device_count"),
        ("shuttle", "transfers-dominate", "Keep data on the device", "to_device_bytes"),
        ("grab", "failed-device-request", "pieces", "alloc_failed_count"),
    ],
)
def test_a_change_to_the_code_mends_it_on_a_device(device_habits, habit, name, remedy, counter):
    # Compiling a kernel has findings of its own.
    found, before = observe(device_habits, habit)
    assert habit in found[name]["evidence"] and remedy in found[name]["remedy"]
    # On a busy machine, a thread can lose its processor in the middle of one of the two copies that remain.
    for _ in range(5):
        found, after = observe(device_habits, habit, "mended")
        if name not in found:
            break
    assert name not in found
    assert after["devices"][0]["counters"][counter] < before["devices"][0]["counters"][counter] / 50


def test_copies_do_not_dominate_beside_kernels_that_take_longer(device_habits):
    found, process = observe(device_habits, "crunch")
    counters = process["devices"][0]["counters"]
    assert 20_000_000 < counters["to_device_time"] < counters["executed_op_time"]
    assert "transfers-dominate" not in found


def test_a_failed_request_leads_the_summary_and_the_report(habits):
    summary = run_recorded(habits, "crowd").err
    assert summary.startswith("memtally: a request for 16.0 MiB failed, with 240 MiB live\n")
    sections = output(MEMTALLY, "report", "run.db").split("\n\n")
    assert sections[1].startswith("Out of memory") and "crowd (habits.c:" in sections[1]


@pytest.mark.parametrize(
    ("limit", "says"),
    [("--as", "address space that ulimit -v allows"), ("--data", "private memory that ulimit -d allows")],
)
def test_a_failed_request_names_the_limit_and_what_used_it_up(limit, says):
    Path("reserve.c").write_text(
        """#include <stdlib.h>
        void* volatile kept;
        __attribute__((noipa)) void reserve(void) { kept = malloc(400 << 20); }
        int main(void) { reserve(); return !(kept = malloc(200 << 20)); }"""
    )
    run_recorded("prlimit", f"{limit}={500 * MIB}", build("reserve.c"))
    [finding] = report()["findings"]
    assert (
        f"Of the 500 MiB of {says}" in finding["evidence"]
        and "400 MiB was from reserve" in finding["evidence"]
    )


def test_every_finding_is_documented():
    shutil.copy(ROOT / "tests/fixtures/format-1.db", "run.db")
    page = Path(ROOT / "docs/reference/reports.md").read_text()
    documented = set(re.findall(r"^\| `([a-z-]+)` \|", page, re.M))
    found = {finding["id"] for finding in report()["findings"]}
    assert len(found) >= 8 and found <= documented
