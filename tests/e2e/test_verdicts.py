"""What check vouches for, and what the reports say of it, on real jobs."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
from harness import MEMTALLY, ROOT, build, finish, output, record, report, run, run_recorded, start

ROOMY = "--max-rss 1G --max-pss 1G --max-peak 1G --max-leaked 1G --max-growth 1G"


def check(budgets):
    return run(MEMTALLY, "check", "run.db", *budgets.split(), COLUMNS="300")


@pytest.fixture(scope="module")
def runtime_calls(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("calls"))
        return build(ROOT / "tests/programs/specimens/runtime_calls.c")


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "ls | wc -l; /bin/true; exec ls"],
        ["make", "-j2"],
        [
            sys.executable,
            "-c",
            "import subprocess; subprocess.run('ls; ls', shell=True); subprocess.run('ls')",
        ],
    ],
    ids=["sh", "make", "python"],
)
def test_an_ordinary_job_passes(command):
    Path("Makefile").write_text("all: a b\na b:\n\tls > $@\n")
    assert run_recorded(*command).status == 0
    status, out, _ = check(ROOMY)
    assert status == 0 and [line.split()[0] for line in out.splitlines()] == ["ok"] * 5, out


def test_a_static_helper_stops_the_budgets_of_the_heap_until_it_is_left_out():
    Path("helper.c").write_text("int main(void) {}\n")
    script = f"import subprocess; subprocess.run('{build('helper.c', '-static')}')"
    assert run_recorded(sys.executable, "-c", script).status == 0
    status, out, err = check("--max-rss 1G --max-leaked 1G")
    assert status == 2 and "helper was not recorded" in err
    assert "\nok      peak RSS" in out and "\nUNKNOWN never freed" in out and "--ignore-process helper" in out
    assert check("--max-leaked 1G --max-peak 1K").status == 1
    assert check(f"{ROOMY} --ignore-process helper").status == 0
    heap = report()["coverage"]["heap"]
    assert heap["accuracy"] == "lower_bound" and "statically linked" in heap["gaps"][0]["reason"]


def test_a_process_past_the_linger_is_not_vouched_for():
    os.mkfifo("gate")
    script = "(touch started; read line < gate) > /dev/null 2>&1 & until test -e started; do sleep 0.01; done"
    try:
        assert run_recorded("sh", "-c", script, options=["--linger", "0.1"]).status == 0
    finally:
        run("sh", "-c", "echo > gate", timeout=60)
    status, out, _ = check("--max-rss 1G")
    assert status == 2 and "--linger" in out


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("kill -SEGV $$", 2, "crashed with SIGSEGV"),
        ("sh -c 'kill -ABRT $$'; true", 2, "crashed with SIGABRT"),
        ("kill -KILL $$", 2, "was killed by SIGKILL"),
        ("kill -TERM $$", 0, "was killed by SIGTERM"),
        ("exit 3", 0, "exited with status 3"),
    ],
)
def test_check_names_a_bad_ending(script, status, words):
    run_recorded("sh", "-c", f"ulimit -c 0; {script}")
    result = check("--max-peak 1G")
    assert result.status == status and words in result.out
    assert bool(report()["coverage"]["early_ends"]) == (status == 2)
    result = check("--max-peak 1")
    assert result.status == 1 and words in result.out


def test_a_job_that_is_killed_whole_is_cut_off():
    script = "import time; kept = bytearray(40 << 20); time.sleep(100)"
    job = start(MEMTALLY, "run", "-o", "run.db", "--", sys.executable, "-c", script)
    deadline = time.monotonic() + 60
    try:
        held = "SELECT leaked_bytes > 40 << 20 AS held FROM processes"
        while "1" not in run(MEMTALLY, "query", "run.db", held).out:
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert report()["processes"][0]["ending"] == "running"
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        finish(job)
    while (summary := report())["processes"][0]["ending"] == "running":
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert summary["processes"][0]["ending"] == "cut_off"
    finding = summary["findings"][0]
    assert finding["id"] == "cut-off" and "40.0 MiB was from <module>" in finding["evidence"]
    for command in ("report", "top"):
        text = output(MEMTALLY, command, "run.db")
        assert "cut off" in text and "still running" not in text
    assert check(ROOMY).status == 2


def test_what_the_runtimes_keep_once_is_no_leak(runtime_calls):
    Path("streams.cpp").write_text(
        "#include <iostream>\n#include <thread>\nint main() { std::ios::sync_with_stdio(false);\n"
        "std::thread([] { try { throw 1; } catch (int) { std::cout << std::cin.get(); } }).join(); }\n"
    )
    for command in ([runtime_calls, "tidy", 300], [build("streams.cpp")]):
        assert record(*command)["suppressed_bytes"] > 0
        result = check("--max-leaked 0")
        assert result.status == 0, result.out


@pytest.mark.parametrize(
    ("kind", "calls"),
    [
        ("iconv_open", 3),
        ("newlocale", 500),
        ("fopen", 50),
        ("getaddrinfo", 500),
        ("dlopen", 400),
        ("setenv", 2000),
        ("pthread_create", 1500),
    ],
)
def test_what_a_runtime_keeps_again_at_each_call_is_a_leak(runtime_calls, kind, calls):
    Path("plugin.c").write_text("int plugin;\n")
    output("gcc", "-shared", "plugin.c", "-o", "plugin.so")
    process = record(runtime_calls, kind, calls)
    assert process["suppressed_bytes"] < process["leaked_bytes"] / 2
    assert check("--max-leaked 16K").status == 1
