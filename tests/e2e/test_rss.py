"""Every resident byte has its owner, in programs where the truth is known."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import (
    MEMTALLY,
    MIB,
    WORKLOADS,
    build,
    finish,
    folded,
    folded_total,
    largest,
    output,
    record,
    report,
    run_recorded,
    scenario,
    start,
)
from processes import collector_of, read_line


def assert_parts(process, tolerance=2, **mebibytes):
    """Also that the parts add up to the kernel's peak, and that `untracked` is nothing unless given."""
    parts = dict(process["rss"])
    total = parts.pop("total")
    assert sum(parts.values()) == total
    assert total == pytest.approx(process["peak_rss_bytes"], rel=0.03, abs=MIB)
    expected = {"untracked": 0, **mebibytes}
    assert {name: parts[name] / MIB for name in expected} == pytest.approx(expected, abs=tolerance)


def resident_mebibytes(site):
    return folded_total(folded("resident"), site) / MIB


def test_every_kind_of_memory():
    process = record(build(WORKLOADS / "rss_mix.c"))
    assert_parts(process, 3, heap_live=13, heap_free=197, anonymous_maps=50, mapped_files=64, untracked=40)
    sites = [resident_mebibytes(site) for site in ("site_sparse", "site_mapping", "site_file")]
    assert sites == pytest.approx([10, 50, 64], abs=1)
    files = {Path(file["path"]).name: file["resident_bytes"] for file in process["files"]}
    assert files["weights.bin"] == pytest.approx(64 * MIB, abs=MIB)
    assert files["libc.so.6"] > 0


@pytest.mark.parametrize("options", [[], ["--sample", "16KiB"]])
def test_several_arenas(options):
    process = record(*scenario("resident", "arenas", 4), options=options)
    assert_parts(process, 4 if options else 2, heap_live=32, heap_free=96, anonymous_maps=16, untracked=0)


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc.so.4", "libmimalloc.so.2"])
def test_another_allocators_mappings_are_heap(library):
    process = record(*scenario("resident", "blocks", 48), LD_PRELOAD=library)
    assert_parts(process, heap_live=96, anonymous_maps=0)
    assert resident_mebibytes("site_block") == pytest.approx(96, abs=1)


def test_huge_pages():
    result = run_recorded(*scenario("resident", "huge_pages", 64))
    huge = int(re.search(r"AnonHugePages:\s*(\d+) kB", result.err)[1]) / 1024
    if huge == 0:
        pytest.skip("the kernel gave no huge pages")
    assert_parts(report()["processes"][0], heap_live=huge)


def test_shared_memory():
    assert_parts(record(*scenario("resident", "shared", 24)), shared=48, anonymous_maps=0, mapped_files=0)


def test_written_pages_of_a_private_file_are_anonymous():
    assert_parts(record(*scenario("resident", "private_file", 64)), mapped_files=64, anonymous_maps=16)


def test_a_private_mapping_of_the_zero_device_is_no_file():
    assert_parts(record(*scenario("resident", "zero_device", 64)), mapped_files=0, anonymous_maps=16)
    assert "/dev/zero" not in output(MEMTALLY, "query", "run.db", "SELECT * FROM resident_files")


def test_forked_workers_share_their_parents_pages():
    record(*scenario("resident", "workers", 3))
    summary = report()
    parent, *workers = summary["processes"]
    assert_parts(parent, heap_live=64, inherited=0)
    assert [worker["parent_pid"] for worker in workers] == [parent["pid"]] * 3
    for worker in workers:
        assert_parts(worker, heap_live=16, inherited=64)
    assert summary["peak_pss_bytes"] / MIB == pytest.approx(64 + 3 * 16, abs=6)


def test_thread_stacks():
    assert_parts(record(*scenario("resident", "stacks", 4)), stacks=16)


def test_a_brief_peak_is_caught():
    assert_parts(record(*scenario("resident", "spike", 96)), heap_live=96, anonymous_maps=0)


@pytest.mark.parametrize("options", [[], ["--sample", "64KiB"]])
@pytest.mark.parametrize("name", ["takedown", "busy_takedown"])
def test_a_peak_of_small_blocks_is_caught_as_they_are_taken_down(name, options):
    process = record(*scenario("resident", name, 256), options=options)
    assert process["rss"]["total"] == pytest.approx(process["peak_rss_bytes"], rel=0.05)
    assert process["rss"]["heap_live"] / MIB == pytest.approx(256, rel=0.1)


@pytest.mark.parametrize("options", [[], ["--sample", "512KiB"]])
def test_so_is_a_peak_of_a_few_blocks_with_mappings_of_their_own(options):
    assert_parts(record(*scenario("resident", "mapped_takedown", 40), options=options), 3, heap_live=40)


def test_so_is_a_peak_that_no_poll_sees():
    """The program stops the collector, and a child continues it only after the peak has been reached."""
    Path("unseen.c").write_text("""
        #include <signal.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <unistd.h>
        void* volatile blocks[200];
        int main(void) {
          int collector, is_full[2];
          if (puts("ready") < 0 || fflush(stdout) || scanf("%d", &collector) != 1 || pipe(is_full)) return 1;
          if (fork() == 0) {
            if (read(is_full[0], &(char){0}, 1) == 1) usleep(200000);
            return kill(collector, SIGCONT);
          }
          kill(collector, SIGSTOP);
          for (int i = 0; i < 200; ++i) blocks[i] = memset(malloc(200 << 10), 1, 200 << 10);
          if (write(is_full[1], "", 1) != 1) return 1;
          for (int i = 0; i < 200; ++i) free(blocks[i]);
        }
        """)
    command = [MEMTALLY, "run", "-o", "run.db", "--sample", "512KiB", "--", build("unseen.c")]
    process = start(*command, stdin=subprocess.PIPE)
    read_line(process)
    print(collector_of(process.pid), file=process.stdin, flush=True)
    assert finish(process).status == 0
    assert largest(report())["rss"]["heap_live"] / MIB == pytest.approx(39, abs=1.5)


def test_memory_that_lingers_after_the_peak_does_not_explain_it():
    assert record(*scenario("resident", "aftermath", 128))["rss"]["heap_live"] >= 128 * MIB


def test_pages_that_were_only_read_or_given_back_are_not_resident():
    assert_parts(record(*scenario("resident", "hollow", 128)), heap_live=32, anonymous_maps=0)


def test_a_reserved_tebibyte():
    process = record(*scenario("resident", "reserved", 1024))
    assert_parts(process, anonymous_maps=32)
    assert process["peak_bytes"] / MIB == pytest.approx(32, abs=0.1)


def test_50000_mappings():
    assert_parts(record(*scenario("resident", "mappings", 50000)), 4, anonymous_maps=50000 / 256)


@pytest.mark.parametrize("threads", [1, 128])
def test_the_probe_takes_at_most_16_mib_and_64_kib_a_thread(threads):
    process = record(*scenario("faults", "threads", threads))
    assert 0 < process["rss"]["profiler"] <= 16 * MIB + threads * 64 * 1024


def test_a_refused_allocation_that_the_program_gets_over_is_listed_and_is_no_finding():
    record("prlimit", f"--as={200 * MIB}", *scenario("faults", "exhaust", 32))
    (failure,) = report()["processes"][-1]["failures"]
    assert (failure["bytes"], failure["stack"][-1]) == (32 * MIB, "site_greedy")
    assert failure["live_bytes"] >= 128 * MIB
    assert "failed-request" not in [finding["id"] for finding in report()["findings"]]
    listed = output(MEMTALLY, "report", "run.db").partition("Failures")[2].split("\n\n")[0]
    assert "32.0 MiB" in listed and "site_greedy" in listed
