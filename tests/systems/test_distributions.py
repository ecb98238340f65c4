"""The wheel on other C libraries: installed by pip there, and tried with that system's own compiler."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import MIB, ROOT, folded_total
from system_harness import debian, glibc_2_28, guest_tools, inside, succeed

SYSTEMS = [
    pytest.param((glibc_2_28, "2.28"), id="glibc-2.28", marks=pytest.mark.short),
    pytest.param((lambda: debian("bullseye"), "2.31"), id="debian-11"),
    pytest.param((lambda: debian("trixie"), "2.41"), id="debian-13"),
]


@pytest.fixture(scope="module", params=SYSTEMS)
def there(request, wheel, tmp_path_factory):
    """Runs a command in the system, with the wheel's environment first on PATH, and returns its output."""
    make_root, glibc = request.param
    root, venv = make_root(), tmp_path_factory.mktemp("venv")

    def run_there(*command):
        variables = (f"PATH={venv}/bin:/usr/bin:/bin", f"MEMTALLY_BUILD_DIR={venv}")
        return succeed(*inside(root, venv), "/usr/bin/env", *variables, *command)

    run_there(guest_tools() / "bin/python", "-m", "venv", "--system-site-packages", "--without-pip", venv)
    assert (
        run_there("python", "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == f"glibc {glibc}\n"
    )
    run_there("python", "-m", "pip", "install", "--no-index", shutil.copy(wheel, venv))
    run_there.glibc = glibc
    return run_there


def test_the_awkward_programs_get_their_exact_figures(there):
    # Of the other allocators, only jemalloc is on all of these systems.
    left_out = "over_another_allocator or mimalloc or tcmalloc"
    # There, each library takes over 2 MiB of address space, so this program exceeds its limit by itself.
    if there.glibc == "2.28":
        left_out += " or lock_all_memory"
    tests = (ROOT / "tests/e2e/test_programs.py", "-k", f"not ({left_out})")
    summary = there(
        "python", "-m", "pytest", "--quiet", "--tb=short", "--basetemp", Path.cwd() / "tmp", *tests
    )
    assert int(re.search(r"(\d+) passed", summary)[1]) >= 30


def test_the_numpy_example_shows_its_leak(there):
    there("memtally", "run", "-o", "run.db", "--", "python", ROOT / "examples/numpy_training.py")
    assert json.loads(there("memtally", "report", "run.db", "--json"))["complete"]
    peak = there("memtally", "export", "run.db", "--format", "folded", "--metric", "peak")
    assert 146 * MIB <= folded_total(peak, "train;train_step;softmax") <= 150 * MIB
    assert re.search(r"f32\[512,500] +numpy_training.py:33", there("memtally", "report", "run.db"))


def test_a_running_service_and_a_block_of_python_are_recorded(there):
    attaching = (ROOT / "tests/e2e/test_attach.py", "-k", "exact_each_time or come_and_go")
    there("python", "-m", "pytest", "--quiet", "--tb=short", "--basetemp", Path.cwd() / "tmp", *attaching)
    assert there("python", ROOT / "examples/guides/one_block.py") == "peak 61 MiB, still live 30 MiB\n"


def test_the_library_shares_the_programs_cxx_runtime(there):
    include, lib = (there("python", "-m", "memtally", f"--{kind}-dir").strip() for kind in ("include", "lib"))
    source = ROOT / "tests/systems/neighbour.cpp"
    there("g++", "-std=c++20", f"-I{include}", source, f"-L{lib}", f"-Wl,-rpath,{lib}", "-lmemtally")
    expected = "the library used our operator new: 1\ncaught memtally::Error: 1\nuncaught exceptions: 0\n"
    assert there("./a.out") == expected
    assert there("memtally", "run", "-o", "run.db", "--", "./a.out") == expected
