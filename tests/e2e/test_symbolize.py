"""memtally symbolize, with folders and with a debuginfod server on loopback."""

import os
import re
import shutil
import signal
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from harness import MEMTALLY, MIB, build, finish, folded, folded_total, output, record, report, run, start
from processes import wait_until

SOURCE = """#include <stdlib.h>
#include <unistd.h>
void* volatile kept;
static inline void site_inlined(void) { kept = malloc(SIZE); }
__attribute__((noinline)) static void site_outer(void) { site_inlined(); }
int main(int argc, char** argv) { site_outer(); if (argc > 1) pause(); }
"""


@pytest.fixture(autouse=True)
def no_servers(monkeypatch):
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path("cache").resolve()))


def stripped(debug_file, *flags, size=8 * MIB):
    """Builds ./server, and moves its debug information to a file."""
    Path("server.c").write_text(SOURCE)
    program = build("server.c", f"-DSIZE={size}", *flags)
    Path(debug_file).parent.mkdir(parents=True, exist_ok=True)
    output("objcopy", "--only-keep-debug", program, debug_file)
    output("strip", program)
    return program


def symbolize(*arguments, capture="run.db", **env):
    return run(MEMTALLY, "symbolize", capture, *arguments, **env)


def is_named():
    return folded_total(folded("leaked"), "main;site_outer;site_inlined") == 8 * MIB


def assert_refused(cause, *arguments, **env):
    before, files = Path("run.db").read_bytes(), set(os.listdir()) | {"cache"}
    status, _, err = symbolize(*arguments, **env)
    assert status == 2 and cause in err, err
    assert Path("run.db").read_bytes() == before and set(os.listdir()) <= files


def test_a_folder_names_the_frames_and_the_capture_is_replaced_whole():
    before = record(stripped("symbols/deep/any-name"))
    stripped("symbols/server.debug", size=MIB).unlink()
    Path("symbols/notes.txt").write_text("not a debug file")
    os.mkfifo("symbols/pipe")
    os.chmod("run.db", 0o640)
    Path("link.db").symlink_to("run.db")
    os.link("run.db", "old.db")
    old = Path("old.db").read_bytes()
    assert not is_named()

    status, out, _ = symbolize("--symbols", "symbols", capture="link.db")
    assert status == 0 and re.search(r"server: named \d of \d frames, from symbols/deep/any-name", out)
    (after,) = report()["processes"]
    assert is_named() and after["leaks"][0]["site"] == "server.c:4" and after["rss"] == before["rss"]
    assert Path("old.db").read_bytes() == old and Path("link.db").is_symlink()
    assert os.stat("run.db").st_mode & 0o777 == 0o640 and not list(Path().glob("run.db?*"))
    assert "these names already" in output(MEMTALLY, "symbolize", "run.db", "--symbols", "symbols")


def test_what_does_not_fit_is_refused_and_the_capture_is_unchanged():
    stripped("other/server.debug", size=MIB)
    program = stripped("symbols/server.debug")
    record(program)
    Path("empty").mkdir()
    assert_refused("other/server.debug is of another build", "--symbols", "other")
    assert_refused("no debug file has the build id of server", "--symbols", "empty")
    assert_refused("is stripped too", "--symbols", program)
    assert_refused("cannot read missing: No such file", "--symbols", "missing")
    assert_refused("give --symbols FOLDER")
    assert "not a memtally capture" in symbolize("--symbols", "symbols", capture="server.c").err

    before = Path("run.db").read_bytes()
    full = run(
        "sh", "-c", 'trap "" XFSZ; ulimit -f 20; exec "$0" symbolize run.db --symbols symbols', MEMTALLY
    )
    assert full.status == 2 and "unchanged" in full.err
    assert Path("run.db").read_bytes() == before and not list(Path().glob("run.db?*"))

    record(stripped("anonymous/server.debug", "-Wl,--build-id=none"))
    assert_refused("server has no build id", "--symbols", "anonymous")


def test_a_capture_waits_for_its_run_and_may_have_been_cut_short():
    job = start(MEMTALLY, "run", "-o", "run.db", "--", stripped("symbols/server.debug"), "wait")
    try:
        wait_until(lambda: f" {8 * MIB}\n" in run(MEMTALLY, "export", "run.db", "-f", "folded").out)
        assert "still being written" in symbolize("--symbols", "symbols").err
    finally:
        os.killpg(job.pid, signal.SIGKILL)
        finish(job)
    assert Path("run.db-wal").exists()
    assert symbolize("--symbols", "symbols").status == 0
    assert is_named() and not report()["complete"]


def test_a_file_that_dwz_made_is_found_by_its_build_id():
    record(stripped("symbols/one"))
    shutil.copy("symbols/one", "twin")
    output("dwz", "-m", "symbols/common", "-M", "/nowhere/common.debug", "symbols/one", "twin")
    assert symbolize("--symbols", "symbols").status == 0 and is_named()


def test_debuginfod_is_asked_only_by_symbolize_and_is_not_trusted():
    stripped("other.debug", size=MIB)
    program = stripped("right.debug")
    build_id = re.search(r"Build ID: (\w+)", output("readelf", "-n", program))[1]
    served = Path("www/buildid", build_id, "debuginfo")
    served.parent.mkdir(parents=True)
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory="www")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        record(program, **env)
        output(MEMTALLY, "report", "run.db", **env)
        assert requests == []

        shutil.copy("other.debug", served)
        assert_refused("from debuginfod, is of another build", **env)
        shutil.rmtree("cache")
        shutil.copy("right.debug", served)
        assert symbolize(**env).status == 0 and is_named()
        server.shutdown()
