"""The wheel where it cannot do all that it would: with a program that is linked with musl, and with temporary
folders that it cannot use."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import MIB, folded_total, output, run

pytestmark = pytest.mark.short

PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int main(void) {
  memset(malloc(32 << 20), 1, 32 << 20);
  usleep(500000);
  puts("ok");
  return 3;
}
"""


def compile_with(compiler):
    Path("program.c").write_text(PROGRAM)
    output(compiler, "-fno-builtin", "program.c", "-o", "program")
    return "./program"


@pytest.mark.parametrize("launcher", [(), ("sh", "-c", '"$0"; exit')], ids=["first", "child"])
def test_a_musl_program_runs_with_rss_only_and_the_reason(env, launcher):
    result = run(env / "bin/memtally", "run", "-o", "run.db", "--", *launcher, compile_with("musl-gcc"))
    assert result[:2] == (3, "ok\n"), result.err
    assert all(line.startswith("memtally: ") for line in result.err.splitlines())
    process = json.loads(output(env / "bin/memtally", "report", "run.db", "--json"))["processes"][-1]
    assert "musl" in process["not_recorded"]
    assert process["peak_rss_bytes"] >= 32 * MIB


def remounted(option, *folders):
    """The start of a command that sees those folders with that mount option. It can still write to the
    current directory."""
    mounts = "".join(
        f"mount --rbind {each} {each}; mount -o remount,bind,{option} {each}; " for each in folders
    )
    shell = f'mount --bind . .; cd "$PWD"; {mounts}exec "$@"'
    return "unshare", "--map-root-user", "--mount", "sh", "-ec", shell, "sh"


def assert_recorded(memtally, result):
    assert result[:2] == (3, "ok\n"), result.err
    peak = output(memtally, "export", "run.db", "--format", "folded", "--metric", "peak")
    assert folded_total(peak, "main") >= 32 * MIB


@pytest.fixture
def memtally(env):
    """A copy in the current directory, whose path has a space. The probe is then preloaded through a link."""
    for folder in ("bin", "libexec"):
        shutil.copytree(env / folder, Path("a copy", folder), symlinks=True)
    return Path("a copy/bin/memtally").absolute()


@pytest.mark.parametrize(("option", "folders"), [("noexec", ("/tmp", "/dev/shm")), ("ro", ("/tmp",))])
def test_recording_works_with_a_restricted_temporary_folder(memtally, option, folders):
    command = (memtally, "run", "-o", "run.db", "--", compile_with("gcc"))
    assert_recorded(memtally, run(*remounted(option, *folders), *command, TMPDIR="/tmp"))


def test_with_no_temporary_folder_one_line_names_the_cause_and_the_remedy(memtally):
    command = (memtally, "run", "--force", "-o", "run.db", "--", compile_with("gcc"))
    result = run(*remounted("ro", "/tmp", "/dev/shm"), *command, TMPDIR="/tmp")
    assert result[:2] == (125, "")
    assert re.fullmatch(r"memtally: .*/tmp.*TMPDIR.*Read-only file system\n", result.err)
