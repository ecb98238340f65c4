"""Counters on their way out: into a capture, from Arm NN, and to Prometheus."""

import json
import os
import re
import signal
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from harness import (
    BUILD,
    MEMTALLY,
    ROOT,
    WORKLOADS,
    build,
    finish,
    largest,
    output,
    record,
    report,
    run,
    start,
)

COUNTING = BUILD / "tests/counting"
SERVE_METRICS = BUILD / "tests/serve_metrics"


def values(process, name):
    return [counter["value"] for counter in process["counters"] if counter["name"] == name]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


@pytest.mark.parametrize(
    ("ending", "jobs"),
    [
        ("return", 7),
        ("destroy", 7),
        ("clear", 17),
        ("static_destructor", 107),
        ("pthread_exit", 7),
        ("sigwait", 7),
    ],
)
def test_final_values_reach_the_capture(ending, jobs):
    process = record(COUNTING, ending)
    assert values(process, "jobs") == [jobs]
    assert values(process, "idle") == [0]
    assert values(process, "load") == [0, 4.5]
    assert "Counters" not in " ".join(report()["warnings"])


def test_a_forked_child_counts_only_its_own():
    record(COUNTING, "fork")
    assert [values(process, "jobs") for process in report()["processes"]] == [[7]] + [[1]] * 5


@pytest.mark.parametrize(("ending", "jobs"), [("killed", 7), ("child_killed", 1)])
def test_a_killed_process_keeps_its_last_sample_and_says_so(ending, jobs):
    recording = start(MEMTALLY, "run", "-o", "run.db", "--", COUNTING, ending)
    pid = int(recording.stdout.readline())

    def is_sampled():
        processes = json.loads(run(MEMTALLY, "report", "run.db", "--json").out or "{}").get("processes", [])
        return any(process["pid"] == pid and values(process, "jobs") == [jobs] for process in processes)

    try:
        eventually(is_sampled)
    finally:
        os.kill(pid, signal.SIGKILL)
        finish(recording)
    assert is_sampled()
    assert "Counters may lack" in " ".join(report()["warnings"])


@pytest.fixture
def private_network():
    """Arm NN's socket has a fixed name: never listen on it, or connect to it, where others could."""
    if run("unshare", "-rn", "true").status != 0:
        pytest.skip("cannot make a network namespace")
    return "unshare", "-rn"


def test_an_unmodified_armnn_runtime_reports_its_inferences(private_network):
    client = build(WORKLOADS / "armnn_client.cpp", "-O0", "-g0", "-larmnn")
    # The shell's image has the same pid, and must not get the counters too.
    output(*private_network, MEMTALLY, "run", "--armnn", "-o", "run.db", "--", "sh", "-c", f"exec {client}")
    summary = report()
    process = largest(summary)
    assert values(process, "Inferences run") == [25]
    assert values(process, "Network loads") == values(process, "Network unloads") == [1]
    assert sum(bool(each["counters"]) for each in summary["processes"]) == 1
    assert "Arm NN" not in " ".join(summary["warnings"])


def test_the_decoder_reads_a_file_that_armnn_wrote(private_network):
    output(
        *private_network,
        build(ROOT / "tests/programs/counters/armnn_to_file.cpp", "-O0", "-g0", "-larmnn"),
        "packets",
    )
    with open("packets") as packets:
        listing = output(BUILD / "tests/armnn_list", stdin=packets).splitlines()
    assert len(listing) == 5
    assert listing[4] == "4 ArmNN_Runtime Inferences run"


def get(port, path):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
        return response.read().decode()


@pytest.fixture
def metrics():
    if not SERVE_METRICS.exists():
        pytest.skip("built without prometheus-cpp")
    server = start(SERVE_METRICS, stdin=subprocess.PIPE)
    server.port = int(server.stdout.readline())
    yield server
    assert finish(server).status == 0


def test_promtool_accepts_the_metrics(metrics):
    text = get(metrics.port, "/metrics")
    samples = dict(line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    assert float(samples["device_to_device_time_seconds_total"]) == 1.5
    assert float(samples["device_to_device_bytes_total"]) == 4096
    assert float(samples["memory_rss_bytes"]) > 0
    assert float(samples['_3d_load_ratio{core="1"}']) == -0.75
    assert [float(value) for name, value in samples.items() if name.startswith("_3d_cache_hits_l2_")] == [
        5,
        6,
    ]

    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text, capture_output=True, text=True, check=False
    )
    assert (checked.returncode, checked.stderr) == (0, "")


def test_metrics_listen_on_loopback_only_and_refuse_a_bad_address(metrics):
    rows = [
        line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()
    ]
    listening = [row[1] for row in rows if row[1].endswith(f":{metrics.port:04X}") and row[3] == "0A"]
    assert listening == [f"{socket.htonl(socket.INADDR_LOOPBACK):08X}:{metrics.port:04X}"]

    assert run(SERVE_METRICS, "127.0.0.1", metrics.port).err.startswith("address_unavailable")
    for address in ("", "127.0.0.1:0,0", "localhost"):
        assert run(SERVE_METRICS, address, 0).err.startswith("invalid_argument")


def test_a_real_prometheus_scrapes_the_metrics(metrics):
    Path("prometheus.yml").write_text(
        "scrape_configs:\n"
        "- job_name: test\n"
        "  scrape_interval: 500ms\n"
        f"  static_configs: [targets: ['127.0.0.1:{metrics.port}']]\n"
    )
    prometheus = start(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    )
    try:
        log = ""
        while "ready to receive" not in log or "Listening on" not in log:
            line = prometheus.stderr.readline()
            assert line, log
            log += line
        port = re.search(r'"Listening on" address=127.0.0.1:(\d+)', log)[1]

        def scraped(name):
            answer = json.loads(get(port, f"/api/v1/query?query={name}"))
            return [float(series["value"][1]) for series in answer["data"]["result"]]

        eventually(lambda: scraped("up") == [1])
        assert sorted(scraped("_3d_load_ratio")) == [-0.75, 0]
        print("one\ntwo", file=metrics.stdin, flush=True)
        eventually(lambda: scraped("runtime_inferences_run_total") == [2])
        help_text = json.loads(get(port, "/api/v1/metadata"))["data"]["_3d_cache_hits_l2_total"][0]["help"]
        assert help_text == 'In C:\\cache, "quoted" \\'
    finally:
        prometheus.kill()
        finish(prometheus)
