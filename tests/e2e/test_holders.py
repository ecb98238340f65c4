"""`run --holders` names what keeps the memory in every output, and none of the program's data."""

import json
import subprocess
from pathlib import Path

import pytest
from answers import packages_of
from harness import BUILD, MEMTALLY, MIB, finish, largest, output, report, rows, run, run_recorded, start
from processes import read_line, wait_until
from python_programs import PYTHON, line_with, record_script, script

from holders import CASES, held_by, judge

HOLDERS = ["--holders"]
MODULE = {"PYTHONPATH": str(BUILD / "python")}
SERVICE = """
    import sys, time, memtally
    class Service:
        def __init__(self):
            self.replies = []
        def handle(self):
            self.replies.append(bytearray(1 << 20))
    def main():
        service = Service()
        for _ in range(int(sys.argv[1])):
            service.handle()
            memtally.step()
            time.sleep(0.005)
        memtally.look()
    main()"""


@pytest.mark.parametrize(
    "source", [case for case in CASES if not packages_of(case)], ids=lambda case: case.stem
)
def test_the_holder_is_named(source):
    judge(source)


@pytest.mark.parametrize("allocator", ["malloc", "debug"])
def test_under_pythons_other_allocators_too(allocator):
    process = record_script(SERVICE, 20, options=HOLDERS, PYTHONMALLOC=allocator, **MODULE)
    assert held_by("replies", process["holders"]) == pytest.approx(20 * MIB, rel=0.01)


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc.so.4", "libmimalloc.so.2"])
def test_and_over_another_malloc(library):
    process = record_script(SERVICE, 20, options=HOLDERS, LD_PRELOAD=library, **MODULE)
    assert held_by("replies", process["holders"]) == pytest.approx(20 * MIB, rel=0.01)


def test_every_output_has_the_holder_and_joins_it_to_growth():
    record_script(SERVICE, 20, options=HOLDERS, **MODULE)
    Path("run.db").rename("short.db")
    process = record_script(SERVICE, 60, options=HOLDERS, **MODULE)
    title, line = "service.replies, a local of main() in job.py", f"job.py:{line_with('bytearray')}"

    first = process["holders"][0]
    assert first["path"] == [
        "a local of main() in job.py",
        "service",
        "Service",
        "replies",
        "list",
        "bytearray",
        "block",
    ]
    assert (first["kind"], first["count"], first["sites"], first["possible"]) == ("held", 60, [line], False)
    assert first["site_bytes"] == [first["bytes"]] == [60 * (MIB + 1)]
    assert (
        0.95
        < sum(each["bytes"] for each in process["holders"]) / process["looks"]["kept"][0]["live_bytes"]
        <= 1
    )
    assert process["growth"][0]["holder"] == title
    [finding] = report()["findings"]
    assert f"held by {title}" in finding["evidence"] and "--holders" not in finding["remedy"]

    text = output(MEMTALLY, "report", "run.db")
    assert f"60.0 MiB  {title}" in text and "list → 60 bytearray → 60 blocks" in text
    assert f"allocated in handle ({line})" in text
    assert rows(
        "SELECT path, s.bytes FROM holders JOIN holder_stacks s USING (process, look, holder) "
        "WHERE stack LIKE '%handle%' AND look = 0 ORDER BY 2 DESC LIMIT 1"
    ) == [
        ("service, a local of main() in job.py > Service > replies: list > bytearray > block", first["bytes"])
    ]
    change = json.loads(output(MEMTALLY, "diff", "short.db", "run.db", "--json"))["holders"][0]
    assert change["name"] == title and change["new"] - change["old"] == pytest.approx(40 * MIB, rel=0.01)
    assert title in output(MEMTALLY, "diff", "short.db", "run.db")


def test_without_looks_a_finding_gives_the_command():
    process = record_script(SERVICE, 60, **MODULE)
    assert (process["holders"], process["looks"], process["growth"][0]["holder"]) == ([], None, None)
    assert "memtally run --holders" in report()["findings"][0]["remedy"]


def test_a_look_that_is_asked_for_is_kept_beside_a_higher_one():
    source = """
        import time, memtally
        early = bytearray(50 << 20)
        time.sleep(1)
        del early
        late = bytearray(10 << 20)
        memtally.look()
        del late"""
    highest, asked = record_script(source, options=HOLDERS, **MODULE)["looks"]["kept"]
    assert (highest["requested"], asked["requested"]) == (False, True)
    assert held_by("early", highest["holders"]) // MIB == 50
    assert (held_by("early", asked["holders"]), held_by("late", asked["holders"]) // MIB) == (0, 10)


def test_a_higher_look_during_a_teardown_does_not_replace_one_that_has_the_name():
    source = """
        import memtally
        class Last:
            def __del__(self):
                self.more = bytearray(7 << 20)
                memtally.look()
        def main():
            last = Last()
            history = [bytearray(1 << 20) for _ in range(40)]
            memtally.look()
        main()"""
    assert held_by("history", record_script(source, options=HOLDERS, **MODULE)["holders"]) // MIB == 40


def test_a_running_job_can_be_asked_from_the_command_line():
    source = """
        pending = []
        while input() == "more":
            pending.append(bytearray(30 << 20))
            print(flush=True)"""
    job = start(
        MEMTALLY, "run", "--holders", "-o", "run.db", "--", PYTHON, script(source), stdin=subprocess.PIPE
    )
    for size in ("30.0", "60.0"):
        print("more", file=job.stdin, flush=True)
        read_line(job)
        wait_until(lambda: run(MEMTALLY, "query", "run.db", "SELECT pid FROM processes").out.count("\n") > 1)
        assert f"{size} MiB  pending, a global of job.py" in output(MEMTALLY, "look", "run.db")
    assert "no process has pid 1;" in run(MEMTALLY, "look", "run.db", "--pid", "1").err
    print("stop", file=job.stdin, flush=True)
    assert "largest holder, with 60.0 MiB: pending" in finish(job).err
    late = run(MEMTALLY, "look", "run.db")
    assert late.status == 2 and "no longer being recorded" in late.err


def test_asking_a_job_that_takes_no_looks_names_the_option():
    job = start(MEMTALLY, "run", "-o", "run.db", "--", "cat", stdin=subprocess.PIPE)
    wait_until(lambda: "memtally run --holders" in run(MEMTALLY, "look", "run.db").err)
    assert finish(job).status == 0


def test_each_of_many_busy_workers_gets_its_look():
    source = """
        import os, time
        for _ in range(6):
            if os.fork() == 0:
                kept = []
                for _ in range(40):
                    kept.append(bytearray(1 << 20))
                    end = time.process_time() + 0.005
                    while time.process_time() < end:
                        pass
                time.sleep(3)
                os._exit(0)
        for _ in range(6):
            os.wait()"""
    record_script(source, options=HOLDERS)
    assert [held_by("kept", each["holders"]) // MIB >= 30 for each in report()["processes"][1:]] == [True] * 6


def test_sampling_is_refused():
    result = run_recorded("true", options=[*HOLDERS, "--sample", "512KiB"])
    assert result.status == 125 and "cannot be used with --sample" in result.err


def test_the_capture_has_none_of_the_programs_data():
    source = """
        import os, sys, types, memtally
        class Box:
            pass
        def main(secret):
            as_value = [secret * 200_000]
            as_key = {secret: bytearray(2 << 20)}
            as_attribute = Box()
            setattr(as_attribute, secret, bytearray(2 << 20))
            as_keyword = types.SimpleNamespace(**{secret: bytearray(2 << 20)})
            setattr(Box, secret, bytearray(2 << 20))
            globals()[secret] = bytearray(2 << 20)
            as_slot = type("Row", (), {"__slots__": [secret]})()
            setattr(as_slot, secret, bytearray(2 << 20))
            eval("look()", {"__name__": secret, "look": memtally.look, "row": bytearray(2 << 20)})
        main(sys.intern(os.environ["PLANTED"]))"""
    secret = "hunter2_swordfish"
    holders = record_script(source, options=HOLDERS, PLANTED=secret, **MODULE)["holders"]
    for name in (
        "as_value",
        "as_key",
        "as_attribute",
        "as_keyword",
        "as_slot",
        "an attribute of the class Box",
        "a global of job.py",
    ):
        assert held_by(name, holders) >= 2 * MIB
    assert secret.encode() not in Path("run.db").read_bytes()
    assert secret not in json.dumps(largest(report()))
