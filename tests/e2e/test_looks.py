"""A look leaves the program as it was, whenever it comes and whatever happens to memtally meanwhile."""

import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest
from harness import (
    BUILD,
    MEMTALLY,
    MIB,
    ROOT,
    build,
    finish,
    largest,
    output,
    record,
    report,
    rows,
    run,
    start,
)
from processes import live_members, read_line, wait_until
from python_programs import PYTHON, script

LEAKY = """
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    void* volatile last;
    int main(void) {
      for (int i = 0; i < 4000; ++i) last = memset(malloc(10000), 1, 10000);
      return sleep(1);
    }"""


@pytest.fixture(scope="module")
def busy_calls(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("busy"))
        return build(ROOT / "tests/programs/specimens/busy_calls.c")


class Job:
    def __init__(self, *command):
        self.run = start(
            MEMTALLY, "run", "--force", "--holders", "-o", "run.db", "--", *command, stdin=subprocess.PIPE
        )
        self.pid = int(read_line(self.run))
        environment = dict(
            each.partition("=")[::2] for each in Path(f"/proc/{self.pid}/environ").read_text().split("\0")
        )
        self.request = Path(environment["MEMTALLY_JOB"]) / str(self.pid)

    def ask(self):
        """As `memtally look` does, which would then wait for the next commit."""
        self.request.touch()
        wait_until(lambda: not self.request.exists())

    def is_paused(self):
        with contextlib.suppress(OSError):
            return all(") t " in path.read_text() for path in Path(f"/proc/{self.pid}/task").glob("*/stat"))

    def send(self, number, *names):
        for pid, member in live_members(self.run.pid).items():
            if member.name in names:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

    def finish(self):
        result = finish(self.run)
        assert result.out == "ok\n", result.err
        return result


def test_no_call_notices_looks_at_random_moments_and_nothing_is_lost(busy_calls):
    job, chance = Job(busy_calls), random.Random(1)
    for _ in range(int(os.environ.get("MEMTALLY_TEST_LOOKS", 40))):
        time.sleep(chance.uniform(0, 0.03))
        job.ask()
    assert job.finish().status == 0
    looks = largest(report())["looks"]
    assert looks["pauses"] >= 10 and report()["complete"]
    for look in looks["kept"]:
        assert sum(each["bytes"] for each in look["holders"] if each["kind"] != "held") < 10_000


def test_a_long_timeout_is_left_alone_and_then_nothing_is_called_lost(busy_calls):
    job = Job(busy_calls, 60_000)
    wait_until(lambda: "The look was partial" in run(MEMTALLY, "look", "run.db").out)
    assert job.finish().status == 0
    look = largest(report())["looks"]["kept"][-1]
    assert "system call" in look["partial"] and {each["kind"] for each in look["holders"]} == {"held"}


def test_the_program_and_its_recording_go_on_if_analyses_die(busy_calls):
    job, chance = Job(busy_calls), random.Random(2)
    for _ in range(20):
        job.request.touch()
        time.sleep(chance.uniform(0, 0.03))
        job.send(chance.choice([signal.SIGKILL, signal.SIGSEGV]), "memtally-look")
    wait_until(lambda: "Holders" in run(MEMTALLY, "look", "run.db").out)
    assert job.finish().status == 0 and report()["complete"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("victim", ["memtally-record", "memtally"])
def test_the_program_goes_on_if_memtally_is_killed_at_a_random_moment(busy_calls, victim, seed):
    job = Job(busy_calls)
    job.request.touch()
    time.sleep(random.Random(seed).uniform(0, 0.03))
    job.send(signal.SIGKILL, victim)
    time.sleep(0.1)
    job.finish()


def hold_in_pause(job):
    """Stops the collector and the analyser at a moment when the program is paused."""

    def has_caught_it():
        job.send(signal.SIGCONT, "memtally-record", "memtally-look")
        job.request.touch()
        time.sleep(random.uniform(0, 0.02))
        job.send(signal.SIGSTOP, "memtally-record", "memtally-look")
        time.sleep(0.1)
        return job.is_paused()

    wait_until(has_caught_it)


def test_and_if_all_of_memtally_is_killed_during_the_pause(busy_calls):
    job = Job(busy_calls)
    hold_in_pause(job)
    job.send(signal.SIGKILL, "memtally", "memtally-record", "memtally-look", "memtally-pause")
    job.finish()


def test_a_pause_ends_by_itself_if_all_of_memtally_is_stopped(busy_calls):
    job = Job(busy_calls)
    hold_in_pause(job)
    job.send(signal.SIGSTOP, "memtally-pause")
    wait_until(lambda: not job.is_paused(), timeout=20)
    job.send(signal.SIGCONT, "memtally-record", "memtally-look")
    assert job.finish().status == 0


def test_a_signal_during_the_pause_still_interrupts_the_first_threads_write():
    source = """
        import os, signal, threading, time
        def give_up(*_):
            print("ok", flush=True)
            os._exit(0)
        signal.signal(signal.SIGUSR1, give_up)
        for _ in range(8):
            threading.Thread(target=time.sleep, args=[100], daemon=True).start()
        pipe = os.pipe()
        print(os.getpid(), flush=True)
        os.write(pipe[1], bytes(1 << 20))"""
    job = Job(PYTHON, script(source))
    wait_until(lambda: Path(f"/proc/{job.pid}/syscall").read_text().startswith("1 0x4 "))
    hold_in_pause(job)
    os.kill(job.pid, signal.SIGUSR1)
    job.send(signal.SIGCONT, "memtally-record", "memtally-look")
    assert job.finish().status == 0


def test_an_exec_does_not_wait_for_a_look_that_is_stopping_its_threads():
    Path("again.c").write_text("""
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        void* volatile kept;
        void* rest(void* unused) { for (;;) pause(); }
        int main(int argc, char** argv) {
          for (int i = 0; i < 100; ++i) pthread_create(&(pthread_t){0}, NULL, rest, NULL);
          kept = malloc(20 << 20);
          usleep(400 * atoi(argv[1]));
          char next[16];
          sprintf(next, "%d", atoi(argv[1]) + 1);
          return atoi(next) < 30 ? execl(argv[0], argv[0], next, NULL) : 0;
        }""")
    record(build("again.c"), 0, options=["--holders"])
    # That is what the tracer's deadline leaves, when it has to end such a wait.
    assert not rows("SELECT 1 FROM raw_process WHERE look_pause_ns >= 5e9")


def test_where_ptrace_is_refused_it_says_so_and_records_as_usual():
    Path("leaky.c").write_text(LEAKY)
    Path("no_ptrace.c").write_text("""
        #include <errno.h>
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int argc, char** argv) {
          struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
            BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
          prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
          return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) ||
                 execv(argv[1], argv + 1);
        }""")
    result = run(build("no_ptrace.c"), MEMTALLY, "run", "--holders", "-o", "run.db", "--", build("leaky.c"))
    assert result.status == 0 and "a look for holders was skipped: ptrace is refused" in result.err
    process = largest(report())
    assert report()["complete"] and (process["leaked_bytes"], process["holders"]) == (40_000_000, [])
    assert "ptrace is refused" in output(MEMTALLY, "report", "run.db")


def test_a_look_that_would_pass_its_memory_cap_is_skipped():
    source = "import os, time; data = [os.urandom(1 << 20) for _ in range(200)]; time.sleep(1)"
    process = record(PYTHON, script(source), options=["--holders", "--holders-memory", "30MiB"])
    assert "more than the 30 MiB" in process["looks"]["failure"] and process["peak_bytes"] > 200 * MIB
    assert all(look["live_bytes"] < 150 * MIB for look in process["looks"]["kept"])


def test_a_look_makes_no_page_resident_and_copies_none_that_a_fork_shares():
    source = """
        import mmap, os, memtally
        def private_kib():
            lines = map(str.split, open("/proc/self/smaps_rollup"))
            return sum(int(words[1]) for words in lines if words[0].startswith("Private"))
        shared = [b"x" * (1 << 20) for _ in range(64)]
        untouched = mmap.mmap(-1, 1 << 30)
        if (child := os.fork()) == 0:
            before = private_kib()
            memtally.look()
            os._exit(private_kib() - before > 2048)
        exit(os.waitpid(child, 0)[1] != 0)"""
    record(PYTHON, script(source), options=["--holders"], PYTHONPATH=str(BUILD / "python"))
    assert rows("SELECT count(*) FROM looks WHERE is_requested") == [(1,)]


def test_a_capture_whose_holders_loop_is_damaged():
    Path("leaky.c").write_text(LEAKY)
    record(build("leaky.c"), options=["--holders"])
    with contextlib.closing(sqlite3.connect("run.db")) as capture, capture:
        capture.execute("UPDATE raw_holder SET parent = position")
    result = run(MEMTALLY, "report", "run.db")
    assert result.status == 2 and "a holder comes before its parent" in result.err
