"""Every question that can be asked of the host's heap can be asked of a pool's or a device's."""

import csv
import json
import shutil

import pytest
from harness import MEMTALLY, MIB, ROOT, folded_total, largest, output, report, rows, run
from output_harness import with_heaps
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from prometheus_client.openmetrics.parser import text_string_to_metric_families

SAMPLED = ("--sample", "512KiB")


def memtally(*arguments):
    return output(MEMTALLY, *arguments, COLUMNS="200")


@pytest.mark.parametrize("options", [(), SAMPLED], ids=["exact", "sampled"])
def test_each_heap_has_exact_figures_of_its_own(options):
    process = largest(report(with_heaps(options=options)))
    heaps = {
        heap["name"]: (heap["parent"], heap["device"], heap["peak_bytes"] / MIB, heap["leaked_bytes"] / MIB)
        for heap in process["heaps"]
    }
    assert heaps.pop("host")[2] == pytest.approx(80, abs=2)
    assert heaps == {
        "kv": ("host", None, 60, 60),
        "sim:0": (None, "gpu", 120, 120),
        "scratch@sim:0": ("sim:0", "gpu", 8, 0),
    }
    assert process["peak_bytes"] / MIB == pytest.approx(80, abs=2), "nested heaps are never added"


def test_growth_is_found_in_each_heap_though_rss_is_flat():
    job = report(with_heaps())
    found = {entry["heap"]: entry for entry in largest(job)["growth"]}
    assert list(found) == ["sim:0", "kv"]
    assert found["kv"]["bytes_per_step"] == pytest.approx(MIB / 2, rel=0.05)
    assert any("site_block" in frame for frame in found["kv"]["stack"])
    assert "Memory on gpu keeps growing by 1.00 MiB a step" in job["findings"][0]["evidence"]
    assert "site_block (heaps.cpp:22)" in memtally("report", with_heaps())


def test_healthy_heaps_are_left_in_peace():
    job = report(with_heaps("healthy"))
    assert (job["findings"], largest(job)["growth"]) == ([], [])
    assert run(MEMTALLY, "check", with_heaps("healthy"), "--max-growth", "0").status == 0


@pytest.mark.parametrize("typed", ["kv", "KV", " kv "])
def test_a_report_of_one_heap(typed):
    job = report(with_heaps(options=SAMPLED), "--heap", typed)
    process = largest(job)
    assert (job["heap"], job["estimated"]) == ("kv", False)
    assert [process[key] for key in ("allocations", "peak_bytes", "temporary_blocks")] == [120, 60 * MIB, 90]
    assert [(leak["site"], leak["blocks"]) for leak in process["leaks"]] == [("heaps.cpp:22", 30)]
    assert [entry["heap"] for entry in process["growth"]] == ["kv"]
    text = memtally("report", with_heaps(options=SAMPLED), "--heap", typed)
    assert "heap kv, inside host · peak requested 60.0 MiB" in text and "~" not in text
    assert "Memory in the heap kv keeps growing" in text and "Resident" not in text


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--max-growth 100MiB", 1, "growth in the heap sim:0 is"),
        ("--max-growth 130MiB", 0, "within"),
        ("--max-growth 0 --heap host", 0, "growth is 0 B"),
        ("--max-growth 50MiB --heap kv", 1, "site_block"),
        ("--max-peak 59MiB --heap kv", 1, "peak requested in the heap kv is 60.0 MiB"),
        ("--max-peak 60MiB --heap kv", 0, "within"),
        ("--max-leaked 0 --heap sim:0", 1, "site_device"),
        ("--max-leaked 0 --heap scratch@sim:0", 0, "within"),
    ],
)
def test_budgets(arguments, status, words):
    result = run(MEMTALLY, "check", with_heaps(), *arguments.split(), COLUMNS="200")
    assert result.status == status and words in result.out, result.out + result.err


def test_differences():
    old, new = with_heaps("healthy"), with_heaps()
    changes = json.loads(memtally("diff", old, new, "--heap", "kv", "--json"))
    assert [(each["site"], each["new"] - each["old"]) for each in changes["stacks"]] == [
        ("heaps.cpp:22", 58 * MIB)
    ]
    assert "peak-rss" not in {total["name"] for total in changes["totals"]}
    assert [each["name"] for each in json.loads(memtally("diff", old, new, "--json"))["heaps"]] == [
        "sim:0",
        "kv",
    ]
    assert run(MEMTALLY, "check", new, "--baseline", old, "--heap", "kv").status == 1
    assert run(MEMTALLY, "check", new, "--baseline", old, "--heap", "scratch@sim:0").status == 0


def test_exports_and_the_live_view():
    def export(form, *more):
        return memtally("export", with_heaps(), "--format", form, *more)

    assert folded_total(export("folded", "--heap", "kv", "--metric", "allocated"), "main") == 240 * MIB
    [row] = csv.DictReader(export("csv", "--heap", "sim:0").splitlines())
    assert (row["function"], int(row["leaked_bytes"])) == ("site_device", 120 * MIB)

    export("pprof", "--heap", "kv", "-o", "kv.pb.gz")
    assert f"of {60 * MIB}B total" in output("go", "tool", "pprof", "-top", "-unit=B", "kv.pb.gz")

    export("perfetto", "-o", "trace")
    with open("trace", "rb") as file:
        packets = Trace.FromString(file.read()).packet
    [track] = [each.track_descriptor.uuid for each in packets if each.track_descriptor.name == "heap kv"]
    values = [
        each.track_event.double_counter_value for each in packets if each.track_event.track_uuid == track
    ]
    assert max(values) == 60 * MIB

    families = {each.name: each.samples for each in text_string_to_metric_families(export("openmetrics"))}
    peaks = {each.labels["heap"]: each.value / MIB for each in families["memtally_heap_peak_bytes"]}
    assert peaks == {"kv": 60, "sim:0": 120, "scratch@sim:0": 8}
    assert "heap kv · live 60.0 MiB" in memtally("top", with_heaps(), "--heap", "kv")


def test_the_views_agree():
    capture = with_heaps()
    totals = rows("SELECT heap, peak_bytes, leaked_bytes FROM heaps ORDER BY heap", capture)
    assert [heap for heap, *_ in totals] == ["host", "kv", "scratch@sim:0", "sim:0"]
    sums = "SELECT heap, sum(peak_bytes), sum(leaked_bytes) FROM heap_stacks GROUP BY heap ORDER BY heap"
    assert rows(sums, capture) == totals
    highs = "SELECT heap, max(live_bytes) FROM heap_timeline GROUP BY heap ORDER BY heap"
    assert rows(highs, capture) == [row[:2] for row in totals]
    assert rows("SELECT device, sum(leaked_bytes) FROM device_stacks", capture) == [(0, 120 * MIB)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("report --heap kb", "no heap named 'kb'; its heaps are: host, kv, scratch@sim:0, sim:0"),
        ("check --heap kb --max-peak 1GiB", "no heap named 'kb'"),
        ("export --heap kv --format folded --metric resident", "resident was not recorded for the heap kv"),
    ],
)
def test_a_wrong_question_is_refused(arguments, words):
    command, *options = arguments.split()
    result = run(MEMTALLY, command, with_heaps(), *options)
    assert result.status == 2 and words in result.err, result.err


def test_a_device_of_format_1_is_a_heap_without_a_history():
    shutil.copy(ROOT / "tests/fixtures/format-1.db", "old.db")
    process = largest(report("old.db", "--heap", "opencl:0"))
    assert (process["peak_bytes"], process["temporary_blocks"]) == (32 * MIB, None)
    assert process["heaps"][1]["growth_bytes"] is None
    result = run(MEMTALLY, "check", "old.db", "--heap", "opencl:0", "--max-growth", "1GiB")
    assert result.status == 2 and "format 1" in result.out, result.out


def test_each_heaps_growth_is_compared_with_its_own_in_the_baseline():
    result = run(MEMTALLY, "check", with_heaps(), "--baseline", with_heaps("device"), COLUMNS="200")
    assert result.status == 1 and "FAILED  growth in the heap kv" in result.out, result.out
    assert "ok      growth in the heap sim:0" in result.out


def test_a_forked_child_uses_its_parents_pools():
    parent, child = report(with_heaps("forked"))["processes"]
    peaks = [{heap["name"]: heap["peak_bytes"] / MIB for heap in each["heaps"]} for each in (parent, child)]
    assert (peaks[0]["kv"], peaks[1]["kv"], peaks[1]["scratch@sim:0"]) == (0, 60, 8)
