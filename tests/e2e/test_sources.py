"""Source lines appear beside sites only where they are the lines that ran."""

import os
import shutil
from pathlib import Path

from harness import MEMTALLY, build, output, record, run

PYTHON = "/usr/bin/python3"
PROGRAM = (
    "#include <stdlib.h>\nvoid* volatile kept;\nint main(void) {\n  kept = malloc(1 << 24);  // mine\n}\n"
)


def text(*options, capture="run.db"):
    return output(MEMTALLY, "report", capture, *options)


def test_a_line_is_shown_once_and_only_while_its_file_is_unchanged():
    source = Path("main.c")
    source.write_text(PROGRAM)
    record(build(source))
    assert text().count("4 │ kept = malloc(1 << 24);\n") == 1
    assert "kept = malloc" not in run(MEMTALLY, "check", "run.db", "--max-peak", "1M").out
    assert "kept" not in text("--json") and b"kept = malloc" not in Path("run.db").read_bytes()
    assert "│" not in text("--no-source")

    source.write_text(PROGRAM.replace("24", "25"))
    assert "│" not in text()
    source.write_text(PROGRAM)
    assert "│" in text()
    source.unlink()
    os.mkfifo(source)
    assert "│" not in text()


def test_a_file_that_was_edited_after_the_build_is_not_shown():
    Path("main.c").write_text(PROGRAM)
    program = build("main.c")
    Path("main.c").write_text("// A new first line.\n" + PROGRAM)
    os.utime("main.c", (0, program.stat().st_mtime + 1))
    record(program)
    assert "main.c:4" in text() and "│" not in text()


def test_another_checkout_serves(monkeypatch):
    Path("ci").mkdir()
    Path("ci/job.py").write_text("kept = bytearray(1 << 24)\n")
    monkeypatch.chdir("ci")
    record(PYTHON, "job.py")
    monkeypatch.chdir("..")
    shutil.move("ci", "mine")
    assert "│" not in text(capture="mine/run.db")
    monkeypatch.chdir("mine")
    assert "1 │ kept = bytearray(1 << 24)" in text()


def test_secrets_and_control_characters_stay_out():
    Path("job.py").write_text(
        "def make(size, *rest, **more):\n    return size\n"
        "a = bytearray(make(1 << 25, password='hunter2'))\n\n"
        "b = bytearray(make(1 << 24, '\x1b[31m'))  # hunter3\n"
    )
    record(PYTHON, "job.py")
    shown = text()
    assert 'password="…"' in shown and r"'\x1b[31m'" in shown
    assert "hunter" not in shown and "\x1b" not in shown
