"""Reports show the user's own code, under the names that its source has."""

import re
from pathlib import Path

import pytest
from harness import MEMTALLY, build, folded, output, record, run
from python_programs import PYTHON, record_script, script


def first_owner(*options):
    return re.search(r"^Owners.*\n.*\n(.*)", output(MEMTALLY, "report", "run.db", *options), re.M)[1]


LOADER = "def load():\n    return b'x' * (50 << 20)\n"


def test_a_package_is_told_by_its_dist_info_wherever_it_lies():
    for name in ("theirs", "ours", "theirs-1.0.dist-info"):
        Path(name).mkdir()
    for name in ("theirs", "ours"):
        Path(name, "__init__.py").write_text(LOADER)
    Path("theirs-1.0.dist-info/RECORD").write_text("theirs/__init__.py,,\r\n")
    record_script("import theirs\nkept = theirs.load()")
    assert re.search(r"<module> \(job.py:2\) +\w*\.?load", first_owner())
    record_script("import ours\nkept = ours.load()")
    assert "load (__init__.py:2)" in first_owner()


def test_a_launcher_and_generated_code_are_not_the_users():
    Path("bin").mkdir()
    Path("bin/python3").symlink_to(PYTHON)
    script("import os, runpy\nrunpy.run_path(os.path.abspath('job.py'))", "bin/launch")
    script(f"exec(compile({LOADER!r}, '<eval_with_key>.0', 'exec'))\nkept = load()")
    record(PYTHON, Path("bin/launch").absolute())
    assert "<module> (job.py:2)" in first_owner() and "launch" not in first_owner()


def test_the_user_can_fold_a_wrapper():
    record_script(LOADER + "def work():\n    return load()\nkept = work()")
    assert "load (job.py:2)" in first_owner()
    assert re.search(r"work \(job.py:4\) +job.load", first_owner("--fold", " ^load$"))
    refused = run(MEMTALLY, "report", "run.db", "--fold", "")
    assert refused.status == 2 and "empty pattern" in refused.err


@pytest.mark.parametrize("options", [[], ["-C", "symbol-mangling-version=v0"]], ids=["default", "v0"])
@pytest.mark.parametrize("debug", [[], ["-g"]], ids=["symbols", "lines"])
def test_rust_has_its_own_names_without_hashes(options, debug):
    Path("table.rs").write_text(
        """struct Table<T>(Vec<T>);
        impl<T: Clone> Table<T> {
            #[inline(never)]
            fn fill(&mut self, item: T) { self.0.resize(50 << 20, item); std::hint::black_box(&self); }
        }
        fn main() { let mut table = Table(Vec::new()); table.fill(1u8); }"""
    )
    output("rustc", "-O", *options, *debug, "table.rs")
    record("./table")
    assert re.search(r"MiB +<?table::Table<.*>::fill", first_owner())
    assert not re.search(r"\$LT\$|::h[0-9a-f]{16}|\b_R[A-Z]", folded("peak"))


def test_a_library_is_told_by_its_real_path():
    Path("site-packages/numpy").mkdir(parents=True)
    Path("inner.c").write_text(
        "#include <stdlib.h>\nint fill(void** to) { return !(*to = malloc(1 << 20)); }"
    )
    build("inner.c", "-shared", "-fPIC").rename("libinner.so")
    Path("outer.c").write_text("int fill(void**); void* kept; int main(void) { return fill(&kept); }")
    record(build("outer.c", "-L.", "-linner", "-Wl,-rpath,$ORIGIN/site-packages/numpy/../.."))
    modules = output(
        MEMTALLY, "query", "run.db", "SELECT DISTINCT module FROM frames WHERE function = 'fill'"
    )
    assert modules.split() == ["module", str(Path("libinner.so").resolve())]


def test_a_function_that_ends_in_a_tail_call_keeps_its_place():
    Path("tail.c").write_text(
        """#include <stdlib.h>
        void* volatile kept;
        __attribute__((noipa)) void inner(void) { kept = malloc(12345); }
        __attribute__((noipa)) void outer(void) { inner(); }
        int main(void) { outer(); }"""
    )
    record(build("tail.c"))
    assert ";main;outer;inner 12345\n" in folded("allocated")


def test_a_compiler_that_the_job_runs_earns_no_finding():
    Path("slow.cpp").write_text('#include <regex>\nstd::regex pattern("a*");')
    record("g++", "-c", "slow.cpp")
    assert "Findings" not in output(MEMTALLY, "report", "run.db")
    assert run(MEMTALLY, "check", "run.db", "--max-growth", "1MiB").status == 0
