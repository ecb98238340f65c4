"""`memtally top`, in tmux."""

import re
import shlex
import subprocess
import tempfile
import time

import pytest
from harness import MEMTALLY, finish, output, run, start
from output_harness import ANNOTATED, AWKWARD, captured, sampled


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self, socket):
        self.socket = socket
        self.tmux("new-session", "-d", "-x", "130", "-y", "24", "PS1='ready> ' bash --norc --noprofile")
        self.wait_for("ready>")

    def tmux(self, *arguments):
        return output("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments, HISTFILE="/dev/null")

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def top(self, capture):
        self.keys(shlex.join([str(MEMTALLY), "top", str(capture)]), "Enter")

    def wait_for(self, pattern):
        deadline = time.monotonic() + 30
        while not re.search(pattern, screen := self.tmux("capture-pane", "-p"), re.MULTILINE):
            assert time.monotonic() < deadline, f"no {pattern!r} in:\n{screen}"
            time.sleep(0.05)
        return screen

    def assert_restored(self):
        self.wait_for(r"^ready>$")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}") == "0 1 1\n"


@pytest.fixture
def terminal():
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        terminal = Terminal(f"{folder}/tmux")
        yield terminal
        terminal.tmux("kill-server")


def test_it_follows_a_recording_to_its_end(terminal):
    terminal.top("run.db")
    recording = start(MEMTALLY, "run", "-o", "run.db", "--", ANNOTATED, "serve", stdin=subprocess.PIPE)
    try:
        assert "recording ·" in terminal.wait_for(r"^ *16.0 MiB .*load_weights")
        recording.stdin.write("\n" * 3)
        recording.stdin.flush()
        screen = terminal.wait_for(r"^ *24.0 MiB .*take_request")
        assert screen.index("take_request") < screen.index("load_weights")
        assert "▾live" in screen
        assert "Warning" not in screen
        terminal.keys("Space")
        terminal.wait_for("paused ·")
        terminal.keys("Space")
    finally:
        assert finish(recording).status == 0
    terminal.wait_for("finished ·.*exit 0")
    terminal.keys("q")
    terminal.assert_restored()


def test_keys_sort_and_it_fits_the_window(terminal):
    terminal.top(captured("healthy"))
    terminal.wait_for("▾at peak")
    terminal.keys("Left", "Left", "Left")
    terminal.wait_for("▾calls")
    terminal.tmux("resize-window", "-x", "70", "-y", "10")
    screen = terminal.wait_for(r"▾calls +allocated +where$")
    assert screen.splitlines()[9].startswith("q quit")


def test_keys_choose_a_process(terminal):
    output(MEMTALLY, "run", "-o", "run.db", "--", "sh", "-c", f"{ANNOTATED} serve; true")
    terminal.top("run.db")
    terminal.wait_for(r"finished · annotated \(pid")
    terminal.keys("Down")
    terminal.wait_for(r"finished · sh \(pid \d+\), 1 of")


def test_signals_give_the_terminal_back(terminal):
    terminal.top(captured("train"))
    terminal.wait_for("q quit")
    terminal.keys("C-z")
    terminal.assert_restored()
    terminal.keys("fg", "Enter")
    terminal.wait_for("q quit")
    terminal.keys("C-c")
    terminal.assert_restored()
    terminal.keys("echo status $?", "Enter")
    terminal.wait_for("^status 130")


def test_names_stay_text(terminal):
    terminal.top(captured("names", AWKWARD))
    assert "\\x1b[31m\\xff" in terminal.wait_for("q quit")
    assert "\x1b[31m" not in terminal.tmux("capture-pane", "-p", "-e")


def test_without_a_terminal_it_prints_one_screen():
    text = output(MEMTALLY, "top", sampled())
    assert "\x1b" not in text
    assert "~ marks estimates" in text
    assert re.search(r"^ *~40.0 MiB .*keep_history", text, re.MULTILINE)


def test_a_missing_capture_is_one_line():
    result = run(MEMTALLY, "top", "missing.db")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "missing.db" in result.err
