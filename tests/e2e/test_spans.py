"""--from and --to: what was live at a moment, and what was gained between two."""

import csv
import gzip
import json
import os
from pathlib import Path

import pytest
from harness import MEMTALLY, MIB, ROOT, build, folded, folded_total, output, record, report, rows, run
from output_harness import ANNOTATED, captured, with_heaps
from spans import phases

STEPS = ANNOTATED.with_name("many_steps")


def live(capture, *span):
    return output(MEMTALLY, "export", capture, "--format", "folded", *span)


def mib_by_site(*span):
    stacks = live(phases().capture, "--metric", "live", *span)
    return [folded_total(stacks, site) / MIB for site in ("site_load", "site_burst", "site_late")]


def test_times_choose_what_was_live_or_gained():
    _, loaded, burst, late, end = phases()
    assert mib_by_site("--to", loaded) == [100, 0, 0]
    assert mib_by_site("--to", f" {burst * 1000:.0f} MS") == [100, 60, 0]
    assert mib_by_site("--from", f"{loaded}s", "--to", f"{burst}s") == [0, 60, 0]
    assert mib_by_site("--from", loaded, "--to", late) == [0, 0, 30]
    assert mib_by_site("--from", burst) == [0, 0, 30]
    assert mib_by_site() == mib_by_site("--to", end) == [100, 0, 30]


def test_a_report_of_a_span_has_no_figure_of_the_whole_run():
    capture, loaded, burst, late, _ = phases()
    summary = report(capture, "--from", burst, "--to", late)
    assert summary["span"]["resolution"] == 10_000_000 and "findings" not in summary
    (process,) = summary["processes"]
    assert [process[f"{key}_bytes"] / MIB for key in ("start", "end", "gained", "peak")] == [
        160,
        130,
        30,
        160,
    ]
    assert (process["allocations"], process["allocated_bytes"]) == (480, 30 * MIB)
    assert [(row["bytes"], row["start_bytes"]) for row in process["given_back"]] == [(60 * MIB, 60 * MIB)]

    text = output(MEMTALLY, "report", capture, "--to", loaded)
    assert "to within 10.0 ms" in text and "peak requested 100 MiB" in text
    assert "160 MiB" not in text and "site_burst" not in text and "Never freed" not in text


def test_every_export_is_of_the_span():
    capture, loaded, *_ = phases()

    def export(kind):
        result = run(MEMTALLY, "export", capture, "-f", kind, "--to", loaded, "-o", "out")
        assert result.status == 0 and "to within" in result.err
        return Path("out").read_bytes()

    (row,) = csv.DictReader(export("csv").decode().splitlines())
    assert (row["function"], int(row["live_bytes"]), "peak_bytes" in row) == ("site_load", 100 * MIB, False)
    gauges = export("openmetrics").decode()
    assert f"}} {100 * MIB}" in gauges and "peak" not in gauges and "leaked" not in gauges
    profile = gzip.decompress(export("pprof"))
    assert b"site_load" in profile and b"site_burst" not in profile
    output(MEMTALLY, "export", captured("train"), "-f", "perfetto", "--from", "step:20", "-o", "trace")
    assert b"step 30" in Path("trace").read_bytes() and b"step 10" not in Path("trace").read_bytes()


@pytest.mark.parametrize("first", ["step:10", " Step 10", "STEP=10", "10steps", "step10"])
def test_steps_are_exact(first):
    stacks = live(captured("train"), "--from", first, "--to", "step:25")
    assert folded_total(stacks) == folded_total(stacks, "(anonymous namespace)::keep_history") == 15 * MIB


def test_a_long_run_names_the_steps_that_it_used_and_stays_small():
    record(STEPS, 1000)
    short = os.path.getsize("run.db")
    text = output(MEMTALLY, "report", "run.db", "--from", "step:101", "--to", "step:499")
    assert "From step 104 to step 496 of 1,000: the nearest that were kept, at one in every 8." in text
    assert folded_total(live("run.db", "--from", "step:101", "--to", "step:499")) == 392_000
    assert "resolution" in run(MEMTALLY, "report", "run.db", "--from", "step:102", "--to", "step:105").err
    record(STEPS, 100_000)
    assert os.path.getsize("run.db") < short + 100_000


def test_stacks_under_the_floor_keep_their_bytes():
    record(
        build(ROOT / "tests/programs/specimens/endless_stacks.c", "-fno-optimize-sibling-calls"),
        60_000,
        options=["--all-stacks"],
    )
    assert rows("SELECT sum(json_array_length(stacks)) <= 16384 FROM raw_time_checkpoint") == [(1,)]
    ((time_ns, live_bytes),) = rows(
        "SELECT (at + checkpoint_ns - 1) / checkpoint_ns * checkpoint_ns AS time_ns, c.live_bytes "
        "FROM raw_time_checkpoint c, raw_process p WHERE time_ns < end_ns ORDER BY at DESC LIMIT 1"
    )
    stacks = live("run.db", "--to", f"{time_ns // 10**6}ms")
    assert folded_total(stacks) == live_bytes and folded_total(stacks, "[smaller stacks]") > 0
    assert live("run.db", "--metric", "live") == folded("leaked")


def test_a_named_heap_and_several_ranks_have_spans():
    (process,) = report(with_heaps(), "--heap", "kv", "--from", "step:5", "--to", "step:15")["processes"]
    assert (process["gained_bytes"], process["allocations"]) == (4 * MIB, 10)
    ranks = [captured("train" if rank == 1 else "healthy", rank=rank) for rank in range(3)]
    gains = [each["gained_bytes"] // MIB for each in report(*ranks, "--from", "step:10")["processes"]]
    assert gains == [0, 30, 0]
    text = output(MEMTALLY, "report", *ranks, "--from", "step:10")
    assert "Details are for annotated (rank 1" in text and "keep_history" in text


def test_diff_and_check_take_the_same_span_of_both():
    healthy, leaky, span = captured("healthy"), captured("train"), ("--from", "step:10", "--to", "step:20")
    changes = json.loads(output(MEMTALLY, "diff", healthy, leaky, *span, "--json"))
    assert (changes["metric"], changes["categories"], changes["operations"]) == ("live", [], [])
    assert (changes["stacks"][0]["old"], changes["stacks"][0]["new"]) == (0, 10 * MIB)

    assert run(MEMTALLY, "check", healthy, *span, "--max-live", "1MiB").status == 0
    for budget in (["--max-live", "9MiB"], ["--max-peak", "35MiB"], ["--baseline", healthy]):
        status, out, _ = run(MEMTALLY, "check", leaky, *span, *budget)
        assert status == 1 and "keep_history" in out and "From step 10 to step 20" in out, out
    assert run(MEMTALLY, "check", leaky, *span, "--max-peak", "37MiB", "--max-live", "11MiB").status == 0


def test_a_peak_that_may_lie_on_either_side_of_an_end_is_not_decided():
    capture = phases().capture
    ((time_ns,),) = rows(f"SELECT min(at) FROM raw_time_checkpoint WHERE high_bytes = {160 * MIB}", capture)

    def status(offset_ms):
        return run(
            MEMTALLY,
            "check",
            capture,
            "--to",
            f"{time_ns // 10**6 + offset_ms}ms",
            "--max-peak",
            160 * MIB - 1,
        ).status

    assert [status(-10), status(-5), status(0)] == [0, 2, 1]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("report --to 1h", "outside the run"),
        ("report --from 1h", "outside the run"),
        ("report --to step:41", "ends with step 40"),
        ("report --from step:40", "ends with step 40"),
        ("report --from step:9 --to step:3", "must come before"),
        ("report --from 0.3 --to 0.301", "resolution"),
        ("report --to 0", "no process"),
        ("report --from 0.1 --to step:3", "both be times"),
        ("report --from soon", "not a time or a step"),
        ("report --from step:1.5", "not a time or a step"),
        ("report --from=-1s", "not a time or a step"),
        ("export -f folded -m peak --to step:3", "the metric is live"),
        ("check --from step:3 --max-growth 0", "--max-live"),
        ("check --from step:3 --max-leaked 0", "--max-live"),
        ("check --from step:3 --max-pss 1G", "--max-rss"),
        ("check --max-live 0", "needs --from or --to"),
    ],
)
def test_a_span_that_cannot_be_answered_is_refused(arguments, cause):
    status, out, err = run(MEMTALLY, *arguments.split(), captured("train"))
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err, err


def test_a_capture_without_steps_or_checkpoints_says_so():
    assert "has no steps" in run(MEMTALLY, "report", phases().capture, "--from", "step:1").err
    old = ROOT / "tests/fixtures/format-2.db"
    assert "of format 2" in run(MEMTALLY, "report", old, "--to", "1s").err
