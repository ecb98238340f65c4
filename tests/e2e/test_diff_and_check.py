"""diff and check, on two builds of one program."""

import json
import shutil
from pathlib import Path

import pytest
from harness import MEMTALLY, MIB, ROOT, build, output, record, report, run

SERVICE = ROOT / "tests/programs/specimens/service.cpp"


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """The new build has a larger index, other line numbers, other addresses and another directory."""
    directory = tmp_path_factory.mktemp("builds")
    with pytest.MonkeyPatch.context() as patch:
        for name, start, flags in (("old", "", []), ("new", "\n\n\n", ["-DINDEX_MIB=12", "-no-pie"])):
            (directory / name).mkdir()
            patch.chdir(directory / name)
            Path("service.cpp").write_text(start + SERVICE.read_text())
            record(build("service.cpp", *flags), capture=f"../{name}.db")
    return directory


@pytest.fixture(autouse=True)
def captures(builds, scratch_directory):
    for name in ("old.db", "new.db"):
        shutil.copy(builds / name, name)


def check(line):
    return run(MEMTALLY, "check", *line.split())


def test_a_diff_across_builds_shows_only_what_changed():
    changes = json.loads(output(MEMTALLY, "diff", "old.db", "new.db", "--json"))
    (stack,) = changes["stacks"]
    assert stack["frames"] == ["main (service.cpp:39)", "store::build_index (service.cpp:26)"]
    assert (stack["old"], stack["new"]) == (2 * MIB, 12 * MIB)
    totals = {total["name"]: total["new"] - total["old"] for total in changes["totals"]}
    assert (totals["peak"], totals["allocations"], totals["leaked"]) == (10 * MIB, 0, 0)
    assert changes["categories"][0]["name"] == "heap_live"

    text = output(MEMTALLY, "diff", "old.db", "new.db")
    (row,) = (line.split() for line in text.splitlines() if "build_index" in line)
    assert row[:9] == "2.00 MiB 12.0 MiB +10.0 MiB +500% store::build_index (service.cpp:26)".split()
    assert "Table" not in text
    assert "-10.0 MiB" in output(MEMTALLY, "diff", "new.db", "old.db")


def test_a_diff_by_another_metric_or_with_itself_is_empty():
    assert "no change" in output(MEMTALLY, "diff", "old.db", "new.db", "--metric", "Allocations")
    changes = json.loads(output(MEMTALLY, "diff", "old.db", "old.db", "--json"))
    assert not any(changes[part] for part in ("stacks", "categories", "buffers", "operations", "counters"))


def test_a_budget_is_exact_to_the_byte():
    peak = report("old.db")["processes"][0]["peak_bytes"]
    assert check(f"old.db --max-peak {peak}").status == 0
    status, out, _ = check(f"old.db --max-peak {peak - 1}")
    assert status == 1 and f"{peak:,} bytes, over the limit of {peak - 1:,} bytes" in out


def test_a_broken_budget_names_who_is_responsible():
    status, out, err = check("new.db --max-peak 15M --max-rss 1GB --max-growth 0 --max-pss 1G")
    assert (status, err) == (1, "")
    assert [line.split()[0] for line in out.splitlines() if line[0] != " "].count("ok") == 3
    lines = out[out.index("FAILED") :].splitlines()
    assert "store::build_index" in lines[2] and "store::Table<…>::load" in lines[3]


def test_a_baseline_blames_only_what_gained():
    status, out, _ = check("new.db --baseline old.db")
    assert status == 1 and "build_index" in out and "Table" not in out
    assert check("new.db --baseline old.db --tolerance 120%").status == 0
    assert check("old.db --baseline new.db --tolerance 0").status == 0


def test_suppressed_leaks_pass_a_budget_and_are_still_totalled():
    status, out, _ = check("old.db --max-leaked 0")
    assert status == 1 and "forget_config" in out and "forget_name" in out
    assert check("old.db --max-leaked 3500").status == 0
    assert check("old.db --max-leaked 3500 --no-default-suppressions").status == 1

    Path("one.supp").write_bytes(b"\xef\xbb\xbf# Known\r\n\r\nLEAK: forget_c*g \r\nleak:unused\r\n")
    Path("two.supp").write_text("leak:^forget_name$")
    assert check("old.db --max-leaked 499 --suppressions one.supp").status == 1
    assert check("old.db --max-leaked 0 --suppressions one.supp --suppressions two.supp").status == 0

    plain = report("old.db")["processes"][0]
    process = report("old.db", "--suppressions", "one.supp")["processes"][0]
    assert process["leaked_bytes"] == plain["leaked_bytes"] == plain["suppressed_bytes"] + 3500
    assert process["suppressed_bytes"] == plain["suppressed_bytes"] + 3000
    assert [leak["bytes"] for leak in process["leaks"]] == [500]
    text = output(MEMTALLY, "report", "old.db", "--suppressions", "one.supp")
    assert "2.93 KiB is suppressed by forget_c*g" in text and "1 suppression went unused" in text


def test_what_was_not_recorded_passes_no_budget_and_is_no_improvement():
    Path("alone.c").write_text("#include <unistd.h>\nint main(void) { usleep(50000); }\n")
    run(MEMTALLY, "run", "-o", "static.db", "--", build("alone.c", "-static"))
    status, _, err = check("static.db --max-peak 1G")
    assert status == 2 and "alone was not recorded" in err
    assert check("static.db --max-rss 1G").status == 0
    assert check("static.db --baseline old.db").status == 2

    text = output(MEMTALLY, "diff", "old.db", "static.db")
    assert "not recorded" in text and "peak RSS" in text and "gone" not in text
    changes = json.loads(output(MEMTALLY, "diff", "old.db", "static.db", "--json"))
    assert not changes["stacks"] and "peak" not in {total["name"] for total in changes["totals"]}
