"""Each format is read back by the tool that it is for, and its totals are compared with the report's."""

import csv
import io
import os
import pty
import re
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from harness import BUILD, MEMTALLY, MIB, folded, folded_total, largest, output, report, run, run_recorded
from output_harness import AWKWARD, AWKWARD_FILE_SHOWN, AWKWARD_SHOWN, captured, sampled
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from prometheus_client.openmetrics.parser import text_string_to_metric_families

FORMATS = ["folded", "pprof", "perfetto", "openmetrics", "csv"]
TOTALS = {
    "allocations": "allocations",
    "allocated": "allocated_bytes",
    "peak": "peak_bytes",
    "leaked": "leaked_bytes",
    "temporary": "temporary_blocks",
}


def export(form, *arguments, to=None):
    path = Path(to or form)
    output(MEMTALLY, "export", *arguments, "--format", form, "-o", path)
    return path


def pprof(*arguments):
    result = run("go", "tool", "pprof", *arguments)
    assert (result.status, result.err) == (0, "")
    return result.out


def pprof_top(metric, *profiles):
    """The total, and each function's cumulative value."""
    unit = "ns" if metric.endswith("time") else "B"
    text = pprof("-top", "-nodefraction=0", f"-unit={unit}", f"-sample_index={metric}", *profiles)
    rows = re.findall(r"^ *\S+ +\S+% +\S+% +(\d+)\S* +\S+%  (.*)$", text, re.MULTILINE)
    total = re.search(r" of (\d+)\S* total", text)[1]
    return int(total), {name.removeprefix("(anonymous namespace)::"): int(value) for value, name in rows}


@pytest.mark.parametrize("metric", [*TOTALS, "resident", "growth", "op-time", "device-peak"])
def test_pprof_has_the_total_of_each_metric(metric):
    capture = captured("train")
    total, _ = pprof_top(metric, export("pprof", capture))
    assert total == folded_total(folded(metric, capture)) > 0


def test_pprof_merges_profiles_of_different_runs():
    profiles = [export("pprof", captured(mode), to=mode) for mode in ("train", "healthy")]
    _, functions = pprof_top("peak", *profiles)
    assert functions["load_weights"] == 32 * MIB
    assert functions["keep_history"] == 40 * MIB
    assert functions["load_table"] == 4 * MIB


def test_pprof_opens_on_the_metric_and_has_lines():
    text = pprof("-top", "-lines", export("pprof", captured("train"), "--metric", "growth"))
    assert "Type: growth" in text
    assert re.search(r"keep_history \S*annotated.cpp:\d+", text)


def test_pprof_marks_estimates():
    profile = export("pprof", sampled())
    assert "estimates" in pprof("-comments", profile)
    assert "estimated" in pprof("-tags", profile)
    assert "estimated" not in pprof("-raw", export("pprof", captured("train")))


def test_pprof_keeps_names_as_text():
    text = pprof("-raw", export("pprof", captured("names", AWKWARD)))
    assert AWKWARD_SHOWN in text
    assert AWKWARD_FILE_SHOWN in text


class Tracks:
    """A Perfetto trace by the names of its tracks. Reading it checks that it is well formed."""

    def __init__(self, path):
        trace = Trace.FromString(path.read_bytes())
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size
        self.slices, self.counters, self.instants = defaultdict(list), defaultdict(list), defaultdict(list)
        self.pids = []
        names, open_slices, clocks = {}, defaultdict(list), Counter()
        for packet in trace.packet:
            if packet.HasField("track_descriptor"):
                track = packet.track_descriptor
                assert track.uuid not in names
                assert not track.parent_uuid or track.parent_uuid in names
                names[track.uuid] = track.name
                self.pids += [track.process.pid] if track.HasField("process") else []
                continue
            event, time = packet.track_event, packet.timestamp
            uuid = event.track_uuid
            assert time >= clocks[uuid]
            clocks[uuid] = time
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                open_slices[uuid].append((event.name, time))
            elif event.type == TrackEvent.TYPE_SLICE_END:
                self.slices[names[uuid]].append((*open_slices[uuid].pop(), time))
            elif event.type == TrackEvent.TYPE_COUNTER:
                self.counters[names[uuid]].append((time, event.double_counter_value))
            else:
                self.instants[names[uuid]].append((event.name, time))
        assert not any(open_slices.values())
        self.names = list(names.values())

    def slices_on(self, prefix):
        return [each for name, slices in self.slices.items() if name.startswith(prefix) for each in slices]


def test_perfetto_has_the_reports_totals():
    process = largest(report(captured("train")))
    tracks = Tracks(export("perfetto", captured("train")))
    assert tracks.pids == [process["pid"]]
    assert len(process["operations"]) == 2
    for operation in process["operations"]:
        times = [end - begin for name, begin, end in tracks.slices_on("thread") if name == operation["name"]]
        assert (len(times), sum(times)) == (operation["calls"], operation["time_ns"])
    assert max(value for _, value in tracks.counters["requested"]) == process["peak_bytes"]
    assert max(value for _, value in tracks.counters["device memory"]) == 2 * MIB
    assert tracks.counters["data: tokens"][-1][1] == 40 * 512


def test_perfetto_has_one_clock():
    tracks = Tracks(export("perfetto", captured("train")))
    forwards = [each for each in tracks.slices_on("thread") if each[0] == "forward"]
    steps = tracks.instants["steps"]
    assert [name for name, _ in steps] == [f"step {number}" for number in range(1, 41)]
    for (_, _, end), (_, step), (_, begin, _) in zip(forwards, steps, forwards[1:], strict=False):
        assert end <= step <= begin
    for track in ("RSS", "requested", "data: tokens"):
        assert any(forwards[0][1] < time < steps[-1][1] + 10**9 for time, _ in tracks.counters[track])


def test_perfetto_has_device_queues():
    result = run_recorded(
        BUILD / "bin/memtally-example-runtime", POCL_CACHE_DIR=str(BUILD / "tests/pool/pocl")
    )
    assert result.status == 0, result.err
    [device] = largest(report())["devices"]
    tracks = Tracks(export("perfetto", "run.db"))
    work = tracks.slices_on("device 0")
    assert device["kernels"]
    for kernel in device["kernels"]:
        times = [end - begin for name, begin, end in work if name == kernel["name"]]
        assert (len(times), sum(times)) == (kernel["launches"], kernel["time_ns"])
    duration = report()["captures"][0]["duration_ns"]
    assert all(0 < begin <= end < duration for _, begin, end in work)


def test_perfetto_marks_estimates_and_keeps_names_as_text():
    assert "requested (estimated)" in Tracks(export("perfetto", sampled())).counters
    [(name, _, _)] = Tracks(export("perfetto", captured("names", AWKWARD))).slices_on("thread")
    assert name == AWKWARD_SHOWN


def samples(*arguments):
    """Lists of samples by name, once promtool and the strict OpenMetrics parser have accepted them."""
    text = export("openmetrics", *arguments).read_text()
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    return {
        family.name.removeprefix("memtally_"): family.samples
        for family in text_string_to_metric_families(text)
    }


def test_openmetrics_has_the_reports_totals():
    process = largest(report(captured("train")))
    found = samples(captured("train"))
    sums = {name: sum(sample.value for sample in each) for name, each in found.items()}
    for name in ("allocations", "allocated_bytes", "peak_bytes", "leaked_bytes", "peak_rss_bytes", "steps"):
        assert sums[name] == process[name]
    assert sums["site_peak_bytes"] == process["peak_bytes"]
    assert sums["rss_part_bytes"] == process["rss"]["total"]
    assert (sums["complete"], sums["operation_calls"], sums["program_value"]) == (1, 80, 40 * 512)
    assert not any("estimated" in sample.labels for each in found.values() for sample in each)


def test_openmetrics_tells_ranks_apart():
    found = samples(captured("healthy", rank=0), captured("train", rank=1))
    assert {sample.labels["rank"]: sample.value > 0 for sample in found["growth_bytes"]} == {
        "0": False,
        "1": True,
    }


def test_openmetrics_marks_estimates_and_keeps_names_as_text():
    found = samples(sampled())
    assert found["peak_bytes"][0].labels["estimated"] == "true"
    assert "estimated" not in found["peak_rss_bytes"][0].labels
    found = samples(captured("names", AWKWARD))
    assert found["operation_calls"][0].labels["operation"] == AWKWARD_SHOWN
    assert any(AWKWARD_FILE_SHOWN in sample.labels["site"] for sample in found["site_peak_bytes"])


def rows(*arguments):
    text = export("csv", *arguments).read_bytes().decode()
    return list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


def test_csv_has_the_reports_totals():
    process = largest(report(captured("train")))
    table = rows(captured("train"))
    for column in ("allocations", "allocated_bytes", "peak_bytes", "leaked_bytes"):
        assert sum(int(row[column]) for row in table) == process[column]
    assert {(row["estimated"], row["complete"]) for row in table} == {("false", "true")}
    [growing] = rows(captured("train"), "--metric", "growth")
    assert growing["callers"].startswith("keep_history")
    assert "peak_bytes" not in growing


def test_csv_marks_estimates_and_holds_no_formula():
    assert {row["estimated"] for row in rows(sampled())} == {"true"}
    table = rows(captured("names", AWKWARD))
    assert "'" + AWKWARD_SHOWN in [row["via"] for row in table]
    assert not [cell for row in table for cell in row.values() if cell.strip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize(
    "arguments", [*(["export", "--format", form] for form in FORMATS), ["report", "--html", "-"], ["top"]]
)
def test_a_closed_pipe_ends_quietly(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([MEMTALLY, *arguments, captured("train")], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("form", FORMATS)
def test_a_full_disk_is_one_line(form):
    result = run(MEMTALLY, "export", captured("train"), "--format", form, "-o", "/dev/full")
    assert result.status == 2
    assert re.fullmatch(r"memtally: cannot write /dev/full: No space left.*\n", result.err)


@pytest.mark.parametrize("form", ["pprof", "perfetto"])
def test_binary_is_not_written_to_a_terminal(form):
    master, terminal = pty.openpty()
    command = [MEMTALLY, "export", captured("train"), "--format", form]
    result = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, timeout=30)
    os.close(master)
    os.close(terminal)
    assert result.returncode == 2
    assert b"name a file with -o" in result.stderr


def test_perfetto_refuses_a_metric():
    result = run(
        MEMTALLY, "export", captured("train"), "--format", "perfetto", "--metric", "peak", "-o", "out"
    )
    assert (result.status, Path("out").exists()) == (2, False)
