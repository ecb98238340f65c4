"""Sampled estimates are unbiased, and what is promised to stay exact does."""

import math

import pytest
from harness import MEMTALLY, MIB, ROOT, build, folded, folded_total, output, record, report, scenario

THREADS = 2


@pytest.mark.parametrize("interval", [1024, 16 * 1024, 512 * 1024])
def test_estimates_are_unbiased(interval):
    runs = 1 if interval < 512 * 1024 else 10
    stacks = {"allocations": "", "allocated": "", "leaked": ""}
    for _ in range(runs):
        record(*scenario("patterns", "sizes", THREADS), options=["--sample", interval])
        for metric in stacks:
            stacks[metric] += folded(metric)

    def assert_estimate(metric, site, blocks, size):
        """Within six standard deviations of a binomial count: it fails by chance once in 500 million."""
        blocks *= runs * THREADS
        chance = 1 if size >= min(interval, 64 << 10) else -math.expm1(-(size + 1) / interval)
        truth = blocks if metric == "allocations" else blocks * size
        spread = math.sqrt((1 - chance) / (chance * blocks))
        assert folded_total(stacks[metric], site) == pytest.approx(truth, rel=6 * spread)

    for metric in ("allocations", "allocated"):
        assert_estimate(metric, "site_tiny", 2_000_000, 8)
        assert_estimate(metric, "site_medium", 20_000, 3000)
        assert_estimate(metric, "site_large", 10, MIB)
    assert_estimate("leaked", "site_medium", 10_000, 3000)
    assert folded_total(stacks["leaked"], "site_tiny") == 0
    assert folded_total(stacks["leaked"], "site_mapping") == runs * THREADS * 10 * 4096


def test_estimates_are_marked():
    record(*scenario("patterns", "sizes", 1), options=["--sample", "512 kib"])
    assert report()["estimated"]
    assert "estimate" in output(MEMTALLY, "report", "run.db").lower()


def test_sampling_raises_no_floating_point_exception():
    program = build(ROOT / "tests/programs/awkward/float_traps.c", "-lm")
    assert record(program, options=("--sample", "4KiB"))["allocated_bytes"] == pytest.approx(1e8, rel=0.05)
