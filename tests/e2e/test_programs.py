"""Each awkward program of tests/programs/awkward runs unchanged and gets the exact figures in its header."""

import re
import shlex
from pathlib import Path

import pytest
from harness import ROOT, folded, folded_total, largest, output, report, run_recorded

PROGRAMS = {source.stem: source for source in sorted((ROOT / "tests/programs/awkward").glob("[a-z]*.c*"))}
INTERRUPTED = ["exit_in_handler", "parked_for_laps", "stop_the_world"]
ALLOCATORS = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc.so.4", "mimalloc": "libmimalloc.so.2"}


def check_program(name, **env):
    source = PROGRAMS[name]

    def field(key):
        return re.findall(rf"^// {key}: (.*)$", source.read_text(), re.M)

    program = Path.cwd() / name
    for flags in field("build"):
        compiler = "g++" if source.suffix == ".cpp" else "gcc"
        output(compiler, *shlex.split(flags.format(src=shlex.quote(str(source)), out=program)))
    result = run_recorded(program, **env)
    assert (result.status, result.out) == (int(field("exit")[0]), "ok\n"), result.err

    expected = [line.split() for line in field("expect")]
    assert expected
    stacks = {metric: folded(metric) for metric in {line[0] for line in expected}}
    found = [[metric, frames, str(folded_total(stacks[metric], frames))] for metric, frames, _ in expected]
    assert found == expected


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in INTERRUPTED])
def test_exact_figures(name):
    check_program(name)


@pytest.mark.parametrize("name", INTERRUPTED)
def test_an_interrupted_hook_loses_nothing(name):
    check_program(name)
    assert report()["complete"], report()["warnings"]


def test_a_plugin_that_goes_round_the_allocator_to_libc():
    check_program("plugin_own_libc_calls", LD_PRELOAD=ALLOCATORS["jemalloc"])


@pytest.mark.parametrize("allocator", ALLOCATORS)
@pytest.mark.parametrize("name", ["api_basic", "api_new", "peak_spike", "fork_child", "thread_handoff"])
def test_the_same_over_another_allocator(name, allocator):
    check_program(name, LD_PRELOAD=ALLOCATORS[allocator])
    assert largest(report())["allocator"] == allocator
