"""What every command that reads a capture has in common: bad files, odd names, pipes and permissions."""

import gzip
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from harness import MEMTALLY, MIB, ROOT, build, folded, output, record, report, run

FIXTURE = ROOT / "tests/fixtures/format-1.db"
READERS = [
    ["report", "run.db", "--rows", "99", "--all-frames"],
    ["report", "run.db", "--json"],
    ["export", "run.db", "--format", "folded"],
    ["diff", "run.db", "run.db"],
    ["check", "run.db", "--max-peak", "1TiB"],
    ["query", "run.db", "SELECT * FROM stacks"],
]
HOSTILE = b"</script>\"'\n;\x1b[2J\x07\xff\xc2\x9b=1"
ESCAPED = r"""</script>"'\n;\x1b[2J\x07\xff\x9b=1"""
IN_JSON = HOSTILE.decode(errors="replace")


@pytest.fixture
def capture():
    return Path(shutil.copy(FIXTURE, "run.db"))


def execute(script, *values):
    with closing(sqlite3.connect("run.db", isolation_level=None)) as database:
        for statement in script.split(";"):
            database.execute(statement, values)


def is_harmless(text):
    """Valid UTF-8 with no control character but newline and tab."""
    return not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\udc80-\udcff]", text)


def errors_in(text):
    """export repeats a capture's warnings on stderr."""
    return [line for line in text.splitlines() if not line.startswith("memtally: warning: ")]


def test_a_capture_of_format_1_opens_whole(capture):
    job = report()
    trainer, worker = job["processes"]
    assert job["complete"] and job["peak_pss_bytes"] == 270 * MIB
    assert (trainer["pid"], trainer["command"], trainer["exit_status"]) == (100, ["python", "train.py"], 0)
    assert (trainer["allocations"], trainer["peak_bytes"]) == (200_061, 148 * MIB + 4096)
    assert (trainer["leaked_bytes"], trainer["suppressed_bytes"]) == (7096, 4096)
    assert (trainer["rss"]["total"], trainer["rss"]["heap_free"]) == (256 * MIB, 70 * MIB)
    assert trainer["files"][0]["path"] == "/srv/job/weights.bin"
    assert trainer["buffers"] == [
        {
            "bytes": 48 * MIB,
            "count": 24,
            "dtype": "f32",
            "shape": [4, 128, 1024],
            "name": None,
            "op": "aten::relu",
            "site": "train.py:19",
            "device": None,
        }
    ]
    assert trainer["growth"][0]["bytes_per_step"] == 8 * MIB
    assert trainer["failures"][0]["bytes"] == 2**64 - 1
    assert trainer["devices"][0]["counters"]["peak_bytes"] == 32 * MIB
    assert trainer["counters"][0] == {"category": "data", "name": "batches", "value": 6}
    assert (worker["parent_pid"], worker["exit_status"]) == (100, 143)
    assert "libz.so.1+0x1f0 500\n" in folded("leaked")
    views = output(MEMTALLY, "query", capture, "SELECT name FROM sqlite_master WHERE type = 'view'").split()[
        1:
    ]
    assert len(views) >= 20
    for view in views:
        assert json.loads(output(MEMTALLY, "query", "--json", capture, f"SELECT * FROM {view}")), view


def differences(old, new, place=""):
    """The places where `new` lacks or changes something of `old`. It may have more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old for each in differences(old[key], new.get(key, ...), f"{place}.{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for pair in zip(old, new, strict=True) for each in differences(*pair, place)]
    return [] if old == new else [place]


def test_a_real_recording_of_format_1_gives_the_answers_of_its_release():
    shutil.copy(ROOT / "tests/fixtures/format-1-service.db", "run.db")
    answers = json.loads((ROOT / "tests/fixtures/format-1-service.json").read_text())
    assert differences(answers["report"], report()) == []
    for metric, text in answers["folded"].items():
        assert folded(metric) == text, metric
    for budget, status in answers["check"].items():
        assert run(MEMTALLY, "check", "run.db", *budget.split()).status == status, budget


def test_a_capture_of_format_2_opens_whole():
    shutil.copy(ROOT / "tests/fixtures/format-2.db", "run.db")
    job = report()
    assert job["captures"][0]["cgroup"] == {
        "time_ns": 8 * 10**9,
        "current_bytes": 400 * MIB,
        "oom_kills": 0,
        "anonymous_bytes": 170 * MIB,
        "page_cache_bytes": 200 * MIB,
        "shared_bytes": 20 * MIB,
        "kernel_bytes": 10 * MIB,
    }
    assert job["coverage"]["rss"] == {"accuracy": "exact", "at_most_bytes": 260 * MIB, "gaps": []}
    assert job["coverage"]["pss"]["at_most_bytes"] == 280 * MIB
    assert [gap["pid"] for gap in job["coverage"]["heap"]["gaps"]] == [101]
    trainer, worker = job["processes"]
    assert (trainer["peak_bytes"], trainer["buffer_anomalies"]) == (148 * MIB + 4096, 1)
    assert "buffer-misuse" in {finding["id"] for finding in job["findings"]}
    assert worker["coverage"]["heap_gaps"] == ["it loaded a library with dlmopen"]
    assert (worker["rss"]["total"], worker["rss"]["untracked"], worker["swap_bytes"]) == (
        30 * MIB,
        None,
        None,
    )
    views = output(MEMTALLY, "query", "run.db", "SELECT name FROM sqlite_master WHERE type = 'view'").split()
    for view in views[1:]:
        assert json.loads(output(MEMTALLY, "query", "--json", "run.db", f"SELECT * FROM {view}")), view


def test_the_sites_of_json_have_the_frames_that_were_asked_for(capture):
    def frames(*options):
        trainer = report(capture, *options)["processes"][0]
        return [len(trainer[sites][0]["frames"]) for sites in ("owners", "leaks")]

    assert frames("--frames", "1") == [1, 1]
    assert frames() == [2, 2]
    assert min(frames("--all-frames")) > 2


def test_every_command_reads_format_1(capture):
    for form, mark in {"folded": b"Loader::read", "csv": b"Loader::read", "openmetrics": b"# EOF"}.items():
        output(MEMTALLY, "export", capture, "--format", form, "-o", form)
        assert mark in Path(form).read_bytes()
    for form in ("pprof", "perfetto"):
        output(MEMTALLY, "export", capture, "--format", form, "-o", form)
    assert b"Loader::read" in gzip.decompress(Path("pprof").read_bytes())
    assert b"aten::relu" in Path("perfetto").read_bytes()
    for command in (["report", capture], ["diff", capture, FIXTURE]):
        assert output(MEMTALLY, *command, "--html", "-").lower().startswith("<!doctype html>")
    text = output(MEMTALLY, "report", capture)
    assert all(name in text for name in ("weights.bin", "f32[4,128,1024]", "arena", "gemm", "batches"))
    assert "260 MiB" in output(MEMTALLY, "top", capture)
    assert "no change" in output(MEMTALLY, "diff", capture, FIXTURE)
    limits = (148 * MIB + 4096, 148 * MIB + 4095)
    assert [run(MEMTALLY, "check", capture, "--max-peak", limit).status for limit in limits] == [0, 1]
    assert capture.read_bytes() == FIXTURE.read_bytes()


@pytest.mark.parametrize("fixture", ["format-1.db", "format-2.db", "format-3.db"])
def test_todays_captures_keep_every_column_of_each_format(fixture):
    record("true")
    columns = "SELECT v.name, c.name FROM sqlite_master v, pragma_table_info(v.name) c WHERE v.type = 'view'"
    promised, present = (
        set(output(MEMTALLY, "query", c, columns).splitlines())
        for c in (FIXTURE.with_name(fixture), "run.db")
    )
    assert len(promised) > 100 and promised <= present


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (Path.unlink, "does not exist"),
        (lambda path: path.unlink() or path.mkdir(), "is a directory"),
        (lambda path: path.unlink() or os.mkfifo(path), "not a regular file"),
        (lambda path: path.write_text(""), "is empty"),
        (lambda path: path.write_text("heaptrack output\n" * 100), "not a memtally capture"),
        (lambda path: execute("PRAGMA application_id = 0"), "not a memtally capture"),
        (lambda path: os.truncate(path, path.stat().st_size // 2), "is truncated"),
        (lambda path: execute("PRAGMA user_version = 1000"), "newer memtally"),
        (lambda path: execute("DROP TABLE raw_chain"), "is damaged"),
    ],
    ids=["missing", "directory", "pipe", "empty", "text", "sqlite", "truncated", "newer", "damaged"],
)
def test_a_bad_file_gets_one_line(capture, spoil, words):
    spoil(capture)
    for command in READERS:
        status, out, err = run(MEMTALLY, *command, timeout=20)
        assert (status, out, err.count("\n")) == (2, "", 1), command
        assert err.startswith("memtally: run.db ") and words in err, command


def test_random_damage_never_crashes(capture):
    whole = capture.read_bytes()
    places = [place for place, byte in enumerate(whole) if byte != 0]
    chance = random.Random(1)
    statuses = set()
    for attempt in range(90):
        damaged = bytearray(whole)
        for place in chance.sample(places, chance.choice([1, 4, 30])):
            damaged[place] = chance.randrange(256)
        capture.write_bytes(damaged)
        status, out, err = run(MEMTALLY, *READERS[attempt % len(READERS)], timeout=20)
        assert status in (0, 1, 2) and is_harmless(out + err), attempt
        assert len(errors_in(err)) == (status == 2), attempt
        statuses.add(status)
    assert {0, 2} <= statuses


@pytest.mark.parametrize("command", [["report"], ["export", "--format", "folded"]])
def test_a_pid_that_two_captures_have_is_ambiguous(capture, command):
    pid = report()["processes"][0]["pid"]
    shutil.copy(capture, "twin.db")
    assert run(MEMTALLY, *command, "twin.db", "--pid", pid).status == 0
    result = run(MEMTALLY, *command, capture, "twin.db", "--pid", pid)
    assert (result.status, result.out) == (2, "")
    assert f"twin.db have a process with pid {pid}" in result.err


def test_a_capture_is_never_overwritten_by_output(capture):
    status, _, err = run(MEMTALLY, "export", capture, "--format", "folded", "-o", capture)
    assert status == 2 and "would be lost" in err
    assert capture.read_bytes() == FIXTURE.read_bytes()


def test_reading_changes_nothing_and_needs_no_right_to_write():
    # pytest's own directories are closed to other users.
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        record("true", capture=directory / "run.db")
        memtally = shutil.copy(MEMTALLY, directory)
        (directory / "run.db").chmod(0o444)
        directory.chmod(0o555)

        def state():
            return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in directory.iterdir()}

        before = state()
        for user in {None, 65534 if os.geteuid() == 0 else None}:
            for command in READERS:
                done = subprocess.run([memtally, *command], cwd=directory, user=user, capture_output=True)
                assert (done.returncode, done.stderr) == (0, b""), command
        assert state() == before


@pytest.mark.parametrize("command", [*READERS, ["--help"], ["completion", "bash"]], ids=" ".join)
def test_a_closed_pipe_ends_quietly_and_a_full_disk_does_not(capture, command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([MEMTALLY, *command], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, errors_in(done.stderr.decode())) == (0, [])
    with open("/dev/full", "w") as full:
        done = subprocess.run([MEMTALLY, *command], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and b"No space left" in done.stderr


def test_a_programs_own_names_stay_text():
    name = os.fsdecode(HOSTILE)
    Path("odd.py").write_text(
        "import mmap, sys\n"
        "def load(): return bytearray(40 << 20)\n"
        "name = sys.argv[1].encode(errors='surrogateescape').decode(errors='ignore')\n"
        "load.__code__ = load.__code__.replace(co_name=name, co_filename='a' + name.replace('/', ''))\n"
        "if sys.version_info >= (3, 11): load.__code__ = load.__code__.replace(co_qualname=name)\n"
        "kept = load()\n"
        "file = open(sys.argv[1].replace('/', ''), 'w+b'); file.truncate(8 << 20)\n"
        "pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ); pages.find(b'x')\n"
    )
    status, _, summary = run(MEMTALLY, "run", "-o", "run.db", "--", sys.executable, "odd.py", name)
    assert status == 0 and is_harmless(summary)

    text = output(MEMTALLY, "report", "run.db", COLUMNS="400")
    function = ESCAPED.replace(r"\xff", "")
    assert is_harmless(text) and function in text and r"\x1b[2J\x07\xff\x9b=1 8.00 MiB" in text

    raw = output(MEMTALLY, "report", "run.db", "--json")
    process = json.loads(raw)["processes"][0]
    assert raw.isascii() and is_harmless(raw) and process["command"][-1] == IN_JSON
    assert process["owners"][0]["frames"][-1].startswith(HOSTILE.decode(errors="ignore"))

    lines = folded("peak").splitlines()
    assert is_harmless("".join(lines))
    assert sum(int(line.rsplit(" ", 1)[1]) for line in lines) == process["peak_bytes"]
    assert any(";" + function.replace(";", ",") + " (" in line for line in lines)


def test_a_native_functions_name_stays_text():
    Path("odd.c").write_text(
        "#include <stdlib.h>\nvoid* p;\nint main(void) { return !(p = malloc(1 << 20)); }\n"
    )
    program = build("odd.c", "-g0", "-Dmain=plain", "-Wl,--defsym=main=plain")
    output("objcopy", "--strip-symbol=main", "--redefine-sym", "plain=a;b\x1b[2J\udcff", program)
    record(program)
    assert r"a;b\x1b[2J\xff" in output(MEMTALLY, "report", "run.db")
    assert r";a,b\x1b[2J\xff 1048576" in folded("peak")


def test_names_of_tensors_counters_devices_and_hosts_stay_text(capture):
    tables = ["peak_buffer", "pool", "operation", "counter", "device", "kernel", "device_operation"]
    changes = [f"raw_{table} SET name" for table in tables]
    changes += ["raw_run SET host", "raw_warning SET text", "raw_name SET text", "raw_process SET allocator"]
    execute(";".join(f"UPDATE {change} = CAST(? AS TEXT)" for change in changes), HOSTILE)
    for command in (
        ["report", capture],
        ["report", capture, FIXTURE, "--all-frames", "--rows", "99"],
        ["diff", FIXTURE, capture],
        ["query", capture, "SELECT * FROM counters"],
    ):
        text = output(MEMTALLY, *command, COLUMNS="400")
        assert is_harmless(text) and ESCAPED in text, command
        raw = output(MEMTALLY, *command, "--json")
        assert is_harmless(raw) and json.dumps(IN_JSON) in json.dumps(json.loads(raw)), command
    status, text, _ = run(MEMTALLY, "check", capture, "--max-peak", "1", COLUMNS="400")
    assert status == 1 and is_harmless(text) and ESCAPED in text
    assert is_harmless(run(MEMTALLY, "report", os.fsdecode(HOSTILE)).err)
