"""`memtally run` leaves the program alone, ends as it ended, and explains what it cannot do."""

import ctypes
import os
import pty
import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest
from harness import (
    BUILD,
    MEMTALLY,
    build,
    finish,
    output,
    record,
    report,
    run,
    run_recorded,
    scenario,
    start,
    wait_for,
)
from processes import live_members, read_line, wait_until


def assert_refused(result, status, *words):
    assert result.status == status
    assert result.err.count("\n") == 1
    assert all(word in result.err for word in words), result.err


def test_streams_arguments_and_status_are_the_programs():
    Path("input").write_text("from stdin\n")
    script = 'cat; printf "%s|" "$@"; echo complaint >&2; exit 7'
    with open("input") as stdin:
        process = start(MEMTALLY, "run", "-q", "sh", "-c", script, "sh", "-o", "", "a b", stdin=stdin)
    assert finish(process) == (7, "from stdin\n-o||a b|", "complaint\n")
    (capture,) = Path().glob("memtally.*.db")
    assert stat.S_IMODE(capture.stat().st_mode) == 0o600
    first = report(capture)["processes"][0]
    assert (first["exit_status"], capture.name) == (7, f"memtally.{first['pid']}.db")


def test_descriptors_and_signal_state_are_untouched():
    script = "ls /proc/$$/fd; grep -E 'Sig(Blk|Ign|Cgt)|Threads' /proc/self/status; ulimit -n"
    prefix = ["sh", "-c", 'trap "" PIPE; ulimit -Sn 200; exec "$@"', "sh"]
    recorded = output(*prefix, MEMTALLY, "run", "-o", "run.db", "--", "sh", "-c", script)
    assert recorded == output(*prefix, "sh", "-c", script)


def test_the_capture_holds_no_environment():
    record("true", SECRET="hunter2-in-the-environment")
    assert b"hunter2" not in Path("run.db").read_bytes()


def test_dies_by_the_programs_signal():
    process = start(MEMTALLY, "run", "-o", "run.db", "--", "sh", "-c", "kill -SEGV $$")
    finish(process)
    assert process.returncode == -signal.SIGSEGV


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once(number, send):
    process = start(MEMTALLY, "run", "-o", "run.db", "--", *scenario("faults", "count_signals", int(number)))
    wait_for("started")
    send(process.pid, number)
    result = finish(process)
    assert (result.status, result.out) == (128 + number, "1\n")
    assert report()["complete"]


def test_ctrl_c_on_a_terminal_reaches_the_program_once():
    terminal, far_end = pty.openpty()
    command = ["setsid", "--ctty", "--wait", MEMTALLY, "run", "-o", "run.db", "--"]
    command += scenario("faults", "count_signals", str(int(signal.SIGINT)))
    with subprocess.Popen(command, stdin=far_end, stdout=subprocess.PIPE, text=True) as process:
        wait_for("started")
        os.write(terminal, b"\x03")
        assert process.communicate(timeout=60)[0] == "1\n"
    assert report()["complete"]


def queue_signal(pid, number, value):
    assert ctypes.CDLL(None).sigqueue(pid, int(number), ctypes.c_void_p(value)) == 0


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_every_signal_reaches_the_program_once(send):
    job = start(MEMTALLY, "run", "-o", "run.db", "--", *scenario("faults", "print_signals"))
    wait_for("started")
    # SIGCONT comes later, as it cancels the stop signals that are waiting.
    first = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT}
    for numbers in (sorted([*first, *[signal.SIGRTMIN] * 20]), [signal.SIGCONT]):
        for number in numbers:
            send(job.pid, number)
        assert sorted(int(read_line(job).split()[0]) for _ in numbers) == numbers
    for value in range(100):
        queue_signal(job.pid, signal.SIGRTMIN + 1, value)
    queue_signal(job.pid, signal.SIGRTMAX, 1)
    values = "".join(f"{signal.SIGRTMIN + 1} {value}\n" for value in range(100))
    assert finish(job)[:2] == (0, values + "ok\n")
    assert report()["complete"]


@pytest.mark.parametrize("target", ["run", "group", "program"])
def test_run_stops_and_continues_with_the_program(target):
    # A group of its own in this session, as a shell makes it: the kernel does not stop an orphaned one.
    command = [MEMTALLY, "run", "-o", "run.db", "--", *scenario("faults", "until_stopped")]
    job = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=os.setpgrp)
    wait_for("started")
    members = live_members(job.pid)
    (program,) = (pid for pid in members if members[pid].name == "faults")
    address = {"run": job.pid, "group": -job.pid, "program": program}[target]
    try:
        for _ in range(2):
            os.kill(address, signal.SIGTSTP)
            stop = wait_until(lambda: os.waitid(os.P_PID, job.pid, os.WSTOPPED | os.WNOHANG))
            assert (stop.si_status, live_members(job.pid)[program].state) == (signal.SIGTSTP, "T")
            os.kill(address, signal.SIGCONT)
            wait_until(lambda: all(member.state != "T" for member in live_members(job.pid).values()))
    finally:
        Path("stop").touch()
    assert finish(job)[:2] == (0, "ok\n")
    assert report()["complete"]


def test_a_program_that_cannot_be_run():
    Path("data").write_text("x")
    Path("from-windows").write_text("#!/bin/sh\r\ntrue\r\n")
    Path("from-windows").chmod(0o755)
    assert_refused(run_recorded("no-such-program"), 127, "no-such-program", "PATH")
    assert_refused(run_recorded("./missing"), 127, "no such file")
    assert_refused(run_recorded("from-windows"), 127, "./from-windows")
    assert_refused(run_recorded("./from-windows"), 127, "interpreter", "CRLF")
    assert_refused(run_recorded("./data"), 126, "not executable")
    assert_refused(run_recorded("/"), 126, "directory")
    assert not Path("run.db").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "old.db"], "--force"),
        (["-o", "missing/run.db"], "missing/run.db"),
        (["-o", ".", "--force"], "directory"),
        (["-o", "%x.db"], "%"),
        (["-o", "%r.db"], "rank"),
        (["--sample", "often"], "--sample"),
        (["--sample", "0"], "--sample"),
        (["--linger", "-1"], "--linger"),
    ],
)
def test_a_wrong_call_runs_nothing_and_loses_nothing(options, cause):
    Path("old.db").write_text("precious")
    assert_refused(run(MEMTALLY, "run", *options, "--", "touch", "ran"), 125, cause)
    assert sorted(os.listdir()) == ["old.db"]
    assert Path("old.db").read_text() == "precious"


def test_force_keeps_the_old_capture_if_the_program_is_missing():
    record("true")
    before = Path("run.db").read_bytes()
    assert run_recorded("./missing").status == 127
    assert Path("run.db").read_bytes() == before


def test_the_outputs_name_expands():
    output(MEMTALLY, "run", "-o", "%h-%r-100%%.db", "--", "true", SLURM_PROCID="3")
    assert os.listdir() == [f"{os.uname().nodename}-3-100%.db"]


def test_a_static_program_runs_with_rss_only():
    Path("fixed.c").write_text(
        "#include <string.h>\n#include <unistd.h>\nchar area[32 << 20];\n"
        "int main(void) { memset(area, 1, sizeof area); usleep(500000); return 3; }\n"
    )
    result = run_recorded(build("fixed.c", "-static"))
    assert result.status == 3
    assert "statically linked" in result.err
    (process,) = report()["processes"]
    assert process["peak_rss_bytes"] >= 32 << 20


def test_a_child_that_loses_the_probe_is_listed():
    run_recorded("sh", "-c", "env -i /bin/sleep 0.3; true")
    lost = [process for process in report()["processes"] if process["not_recorded"]]
    assert [process["command"][0] for process in lost] == ["/bin/sleep"]


def test_a_lingering_child_goes_on_unrecorded():
    script = "($0 until_stopped && touch ended) >out 2>&1 & while [ ! -e started ]; do sleep 0.05; done"
    assert run_recorded("sh", "-c", script, *scenario("faults"), options=["--linger", "0.1"]).status == 0
    assert "left_running" in {process["ending"] for process in report()["processes"]}
    Path("stop").touch()
    wait_for("ended")


def test_an_installed_copy_finds_its_probe_from_anywhere():
    output("cmake", "--install", BUILD, "--component", "tool", "--prefix", "first")
    shutil.move("first", "a prefix: moved")
    Path("link").symlink_to(Path("a prefix: moved/bin/memtally").resolve())
    output("./link", "run", "-o", "run.db", "--", *scenario("faults", "threads", 1))
    (process,) = report()["processes"]
    assert process["allocations"] >= 4000


def test_inside_itself_the_inner_run_records():
    inner = [MEMTALLY, "run", "-o", "inner.db", "--", *scenario("faults", "threads", 1)]
    assert run_recorded(*inner)[:2] == (0, "ok\n")
    assert report("inner.db")["processes"][0]["allocations"] >= 4000
    assert report()["processes"][0]["allocations"] > 0


def test_the_probe_needs_libc_alone():
    dynamic = output("readelf", "--dynamic", BUILD / "lib/memtally/libmemtally_probe.so")
    needed = [line.split("[")[1] for line in dynamic.splitlines() if "NEEDED" in line]
    assert needed
    assert all(name.startswith(("libc.so", "ld-linux")) for name in needed)


def test_no_library_is_loaded_from_the_current_directory():
    for line in output("ldd", MEMTALLY).splitlines():
        Path(Path(line.split()[0]).name).write_text("not a library")
    assert run_recorded("true").status == 0


@pytest.mark.parametrize("library", ["libmemtally.so", "libmemtally-pool.so"])
def test_the_libraries_look_for_others_only_beside_themselves(library):
    dynamic = output("readelf", "--dynamic", BUILD / "lib" / library)
    assert [line.split()[-1] for line in dynamic.splitlines() if "PATH" in line] == ["[$ORIGIN]"]
