"""Programs on other runtimes behave as they do alone, and what they take from the heap is counted."""

import shutil
from pathlib import Path

import pytest
from harness import ROOT, build, folded, folded_total, largest, output, report, run, run_recorded

SOURCES = ROOT / "tests/programs/runtimes"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"{tool} is not installed")


def record_unchanged(*command):
    alone = run(*command)
    assert alone.status == 0, alone.err
    assert run_recorded(*command, options=["--quiet"]) == alone
    summary = report()
    assert summary["complete"], summary["warnings"]
    return largest(summary)


def assert_counted():
    assert folded_total(folded("allocated"), "site_block") == 40000 * 100


@pytest.mark.parametrize(
    ("tool", "source"),
    [pytest.param(*pair, marks=needs(pair[0])) for pair in [("java", "Lists.java"), ("node", "workers.js")]],
)
def test_a_virtual_machine(tool, source):
    rss = record_unchanged(tool, SOURCES / source)["rss"]
    assert rss["anonymous_maps"] > 0
    assert rss["untracked"] < rss["total"] / 20


@needs("go")
def test_go():
    output("go", "build", SOURCES / "goroutines.go", GOCACHE=str(Path("cache").absolute()), GOFLAGS="")
    record_unchanged("./goroutines")
    assert_counted()


@needs("rustc")
def test_rust():
    output("rustc", "-g", SOURCES / "panics.rs")
    record_unchanged("./panics")
    assert folded_total(folded("allocations"), "site_block") == 40000


def test_openmp():
    record_unchanged(build(SOURCES / "loop.c", "-fopenmp"))
    assert_counted()


@pytest.mark.parametrize("linking", [[], ["-static-libasan"]])
def test_address_sanitizer_still_passes_good_programs_and_stops_bad_ones(linking):
    program = build(SOURCES / "loop.c", "-fsanitize=address", *linking)
    assert run_recorded(program)[:2] == run(program)[:2] == (0, "4000000\n")
    if report()["warnings"]:
        assert "malloc" in report()["warnings"][0]
    else:
        assert_counted()
    result = run_recorded(program, "misread")
    assert result.status == 1
    assert "heap-use-after-free" in result.err
