"""One capture of a launcher and its workers. tests/frameworks/test_clusters.py runs the real engines."""

import json
from pathlib import Path

import pytest
from e2e.test_cgroup import RECORD, small_cgroup, start_in  # noqa: F401
from harness import (
    MEMTALLY,
    MIB,
    WORKLOADS,
    build,
    finish,
    folded,
    folded_total,
    output,
    report,
    rows,
    run,
    scenario,
    start,
)
from processes import wait_until


def has_names_and_a_leak():
    processes = json.loads(run(MEMTALLY, "report", "run.db", "--json").out or "{}").get("processes", [])
    named = [each for each in processes if each["name"]]
    return len(named) == 3 and any(each["allocations"] > 70 for each in named)


@pytest.mark.parametrize(
    "way, title, name",
    [
        ("ranks", "Ranks", "rank {}"),
        ("titles", "Workers", "w{} token=***"),
        ("names", "Workers", "w{} token=***"),
    ],
)
def test_workers_are_named_and_the_one_that_leaks_stands_out(way, title, name):
    job = start(*RECORD, build(WORKLOADS / "team.c"), way)
    try:
        wait_until(has_names_and_a_leak)
    finally:
        Path("stop").touch()
        result = finish(job)
    assert result.status == 0 and name.format(1) in result.err
    assert rows("SELECT name FROM processes WHERE name NOTNULL ORDER BY 1") == [
        (name.format(n),) for n in range(3)
    ]

    finding = report()["findings"][0]
    assert finding["id"] == "rank-stands-out" and finding["evidence"].startswith(name.format(1))
    assert "site_leak" in output(MEMTALLY, *finding["remedy"].split(": memtally ")[1].split())
    text = output(MEMTALLY, "report", "run.db")
    assert f"{title}: {name.format(1)}" in text and all(name.format(n) in text for n in range(3))


def test_the_first_process_of_a_container_records_its_kill(small_cgroup):  # noqa: F811
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if run(*container, "true").status != 0:
        pytest.skip("unshare does not work here")
    assert (
        finish(start_in(small_cgroup, *container, *RECORD, *scenario("faults", "exhaust", 2))).status == 137
    )
    assert report()["findings"][0]["id"] == "out-of-memory"
    assert folded_total(folded("leaked"), "site_greedy") > 90 * MIB
