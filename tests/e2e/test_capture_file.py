"""The capture's file: it outlasts what the program does to it, a restart, and a file system without locks."""

import os
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
from harness import MEMTALLY, ROOT, finish, output, report, rows, run, run_recorded, start, wait_for

# A shell's words for waiting until the capture has had its first commit.
FIRST_COMMIT = 'until "$0" query out/run.db "SELECT * FROM run" >/dev/null 2>&1; do sleep 0.05; done'


@pytest.fixture(scope="module")
def no_locks_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("no_locks") / "no_locks.so"
    output("gcc", "-shared", "-fPIC", ROOT / "tests/programs/specimens/no_locks.c", "-o", library)
    return str(library)


@pytest.fixture(params=["with locks", "without locks"])
def either_journal(request, no_locks_library, monkeypatch):
    """Without locks a capture has a rollback journal, as it has on a network file system."""
    if request.param == "without locks":
        monkeypatch.setenv("LD_PRELOAD", no_locks_library)


def start_meddler(action, then="true"):
    Path("out").mkdir()
    script = f"{FIRST_COMMIT}; {action}; /bin/echo after; {then}"
    return start(MEMTALLY, "run", "-o", "out/run.db", "--", "sh", "-c", script, MEMTALLY)


def assert_whole(capture):
    assert report(capture)["complete"]
    assert rows("PRAGMA integrity_check", capture) == [("ok",)]
    assert rows("SELECT count(*) FROM processes WHERE command = '/bin/echo after'", capture) == [(1,)]
    assert stat.S_IMODE(os.stat(capture).st_mode) == 0o600


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    "action",
    [
        "rm -r out; mkdir out",
        "rm -r out",
        "rm out/run.db",
        "rm -f out/run.db-*",
        "mv out old",
        "mv out/run.db elsewhere",
        "git init -q; git clean -qfdx",
    ],
)
def test_it_is_whole_and_at_its_name_whatever_became_of_it(action):
    result = finish(start_meddler(action))
    assert (result.status, result.out) == (0, "after\n"), result.err
    assert os.listdir("out") == ["run.db"]
    assert_whole("out/run.db")


def test_it_comes_back_during_the_run_and_goes_on(either_journal):
    process = start_meddler(
        "rm -r out; mkdir out; touch cleared", "until test -e stop; do sleep 0.2; done; /bin/true"
    )
    try:
        wait_for("cleared")
        wait_for("out/run.db")
        wait_until(lambda: "/bin/echo" in run(MEMTALLY, "query", "out/run.db", "SELECT * FROM processes").out)
    finally:
        Path("stop").touch()
    assert finish(process).status == 0
    assert os.listdir("out") == ["run.db"]
    assert_whole("out/run.db")
    assert rows("SELECT count(*) FROM processes WHERE command = '/bin/true'", "out/run.db") == [(1,)]


@pytest.mark.parametrize("name", ["run.db", "run.db-wal"])
def test_a_file_that_the_program_put_in_its_place_is_kept(name):
    result = finish(start_meddler(f"rm out/*; echo mine >out/{name}"))
    assert result.status == 125 and "so the capture is in out/run.saved1.db" in result.err
    assert sorted(os.listdir("out")) == [name, "run.saved1.db"]
    assert Path("out", name).read_text() == "mine\n"
    assert_whole("out/run.saved1.db")


@pytest.mark.parametrize(
    ("action", "left", "cause"),
    [
        ("echo mine >out/run.db", "out/run.db", "was overwritten"),
        ("rm -r out; echo mine >out", "out", "was removed"),
    ],
)
def test_a_loss_is_an_error(action, left, cause):
    result = finish(start_meddler(action))
    assert result.status == 125 and f"the capture is lost: out/run.db {cause}" in result.err
    assert "memtally report" not in result.err
    assert Path(left).read_text() == "mine\n"


@pytest.mark.parametrize("error", ["ENOLCK", "ENOSYS"])
def test_it_is_written_and_read_without_locks(no_locks_library, monkeypatch, error):
    monkeypatch.setenv("LD_PRELOAD", no_locks_library)
    monkeypatch.setenv("LOCK_ERROR", error)
    process = start_meddler("touch read", "until test -e stop; do sleep 0.2; done")
    try:
        wait_for("read")
        assert "cut short" not in output(MEMTALLY, "report", "out/run.db")
    finally:
        Path("stop").touch()
    assert finish(process).status == 0
    assert os.listdir("out") == ["run.db"]
    assert report("out/run.db")["complete"]
    monkeypatch.delenv("LD_PRELOAD")
    assert_whole("out/run.db")


def test_a_killed_run_with_its_log_is_read_without_locks(no_locks_library):
    process = start_meddler("touch read", "sleep 60")
    wait_for("read")
    os.killpg(process.pid, signal.SIGKILL)
    finish(process)
    query = MEMTALLY, "query", "out/run.db", "SELECT host FROM run"
    assert output(*query, LD_PRELOAD=no_locks_library).split() == ["host", os.uname().nodename]


@pytest.mark.parametrize("options", [(), ("--force",)])
@pytest.mark.parametrize("counter", ["TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"])
def test_each_restart_has_a_file_of_its_own(counter, options):
    # The last is a second restart of torchrun's inside a job that Slurm has requeued.
    tries = [("0", "rank0.db"), ("1", "rank0.restart1.db"), ("1", "rank0.restart2.db")]
    for status, (count, name) in enumerate(tries):
        command = MEMTALLY, "run", *options, "-o", "rank%r.db", "--", "sh", "-c", f"exit {status}"
        result = run(*command, RANK="0", **{counter: count})
        assert result.status == status and f"memtally report {name}" in result.err
    assert [rows("SELECT exit_status FROM processes", name) for _, name in tries] == [[(0,)], [(1,)], [(2,)]]


def test_a_restart_that_torchrun_does_not_count_is_told_from_a_new_launch():
    worker = 'TORCHELASTIC_RESTART_COUNT=0 "$0" run -q -o run.db -- true'
    output("sh", "-c", f"sleep 0.1; {worker} && {worker} && true", MEMTALLY)
    assert sorted(os.listdir()) == ["run.db", "run.restart1.db"]
    result = run("sh", "-c", f"{worker} && true", MEMTALLY)
    assert result.status == 125 and "run.db exists" in result.err


@pytest.mark.parametrize(
    "command",
    [
        ("export", "run.db", "-f", "csv", "-o"),
        ("report", "run.db", "--html"),
        ("diff", "run.db", "run2.db", "--html"),
    ],
    ids=lambda command: command[0],
)
def test_exports_and_pages_are_as_private_as_the_capture(command):
    run_recorded("true")
    run_recorded("true", capture="run2.db")
    for name in ("old", "target", "redirected"):
        Path(name).write_text("x" * 2_000_000)
        Path(name).chmod(0o644)
    Path("link").symlink_to("target")
    os.mkfifo("pipe")
    os.chmod("pipe", 0o644)

    for name in ("new", "old", "link"):
        output(MEMTALLY, *command, name)
    with open("redirected", "w") as file:
        subprocess.run([MEMTALLY, *command, "/dev/stdout"], stdout=file, check=True, timeout=60)
    reader = start("cp", "pipe", "piped")
    output(MEMTALLY, *command, "pipe")
    finish(reader)

    modes = {"new": 0o600, "old": 0o600, "target": 0o600, "redirected": 0o644, "pipe": 0o644}
    assert {name: stat.S_IMODE(os.stat(name).st_mode) for name in modes} == modes
    assert len({Path(name).read_text() for name in ("new", "old", "target", "redirected", "piped")}) == 1
