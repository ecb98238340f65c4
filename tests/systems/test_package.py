"""What is in the wheel, and what it gives when it is installed as a user would install it."""

import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pytest
from harness import ROOT, folded_total, output, rows, run
from playwright.sync_api import sync_playwright
from python_programs import script

pytestmark = pytest.mark.short

GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0"}
JOB = """
    import memtally
    @memtally.scope("loading")
    def load():
        return bytearray(50_000_000)
    kept = load()
    """


def from_outside(file, env):
    found = re.findall(r"(\S+) => (\S+)", output("ldd", file))
    return {name for name, path in found if not path.startswith(str(env))}


def assert_records_the_job(memtally, python, **env):
    output(memtally, "run", "-o", "run.db", "--", python, script(JOB), **env)
    peak = output(memtally, "export", "run.db", "--format", "folded", "--metric", "peak")
    assert 50_000_000 <= folded_total(peak, "load") < 51_000_000


def test_it_brings_the_command_and_the_module(env):
    assert_records_the_job(env / "bin/memtally", env / "bin/python")
    ask = "import memtally; print(memtally.query('run.db', 'SELECT name FROM operations'))"
    assert output(env / "bin/python", "-c", ask) == "[{'name': 'loading'}]\n"
    assert list(env.glob("lib/*/site-packages/memtally/py.typed"))


def test_pytest_finds_its_plugin_which_finds_the_command(env):
    [site] = env.glob("lib/*/site-packages")
    script(
        'import pytest\n@pytest.mark.memtally(max_peak="1MiB")\ndef test_it():\n    bytearray(9 << 20)',
        "test_it.py",
    )
    # The environment borrows this one's pytest.
    both = f"{site}:{Path(pytest.__file__).parent.parent}"
    result = run(env / "bin/python", "-m", "pytest", "--strict-markers", "test_it.py", PYTHONPATH=both)
    assert "1 failed" in result.out and "(test_it.py:4)" in result.out, result


def test_it_works_from_a_target_folder(wheel, env):
    output(env / "bin/pip", "install", "--no-index", "--target", "a target", wheel)
    assert_records_the_job("a target/bin/memtally", "/usr/bin/python3", PYTHONPATH="a target")


def test_it_needs_only_glibc_and_the_library_only_the_programs_runtime_too(wheel, env):
    assert "manylinux_2_28" in wheel.name
    [package] = env.glob("lib/*/site-packages/memtally")
    for file in env / "bin/memtally", *env.glob("libexec/memtally/*"), package / "libmemtally_python.so":
        assert from_outside(file, env) <= GLIBC, file
    for file in package.glob("lib/*.so.*"):
        assert from_outside(file, env) <= GLIBC | {"libstdc++.so.6", "libgcc_s.so.1"}, file
    # A search path that is not relative would be a folder of the machine that built the wheel.
    files = [env / "bin/memtally", *env.glob("libexec/memtally/*"), *package.glob("lib/*.so.*")]
    paths = re.findall(r"PATH\).*\[(.*)]", output("readelf", "--dynamic", *files, *package.glob("*.so")))
    assert set(paths) == {"$ORIGIN", "$ORIGIN/../libexec/memtally"}


def test_a_cmake_project_builds_against_it_and_is_recorded(env):
    package = output(env / "bin/python", "-m", "memtally", "--cmake-dir").strip()
    output("cmake", "-G", "Ninja", "-S", ROOT / "tests/consumers/cpp", "-B", ".", f"-Dmemtally_DIR={package}")
    output("cmake", "--build", ".")
    printed = output(env / "bin/memtally", "run", "-o", "run.db", "--", "./instrumented", "print")
    assert re.search(r"matmul.* \(instrumented.cpp:\d+\)", printed)
    assert sorted(rows("SELECT name, calls FROM operations")) == [("matmul", 3), ("pack", 6), ("train", 1)]


def test_a_c_program_builds_against_it_with_pkg_config(env):
    path = output(env / "bin/python", "-m", "memtally", "--pkgconfig-dir").strip()
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", "memtally", PKG_CONFIG_PATH=path))
    output("cc", ROOT / "tests/consumers/c/instrumented.c", *flags)
    output(env / "bin/memtally", "run", "-o", "run.db", "--", "./a.out")
    assert sorted(rows("SELECT name, calls FROM operations")) == [("matmul", 3), ("pack", 6), ("train", 1)]


def test_its_page_draws(env):
    """The wheel's d3 is put together from conda-forge's modules, and is not the one that other tests see."""
    assert_records_the_job(env / "bin/memtally", env / "bin/python")
    output(env / "bin/memtally", "report", "run.db", "--html", "run.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto(Path("run.html").absolute().as_uri())
        page.wait_for_selector("svg .overlay", state="attached")
        assert errors == []


def test_it_carries_the_terms_of_what_is_inside_it(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        terms = {
            name.partition("/licenses/")[2]: archive.read(name) for name in names if "/licenses/" in name
        }
    owners = {name.partition("/")[0] for name, text in terms.items() if text}
    bundled = {found[1] for name in names if (found := re.search(r"/lib(\w+)-memtally\.so", name))}
    owner_of = {"dw": "elfutils", "elf": "elfutils", "z": "zlib", "bz2": "bzip2", "lzma": "liblzma"}
    assert {owner_of.get(name, name) for name in bundled - {"sqlite3"}} <= owners
    assert {"d3", "fmt", "cli11", "nlohmann_json", "protozero"} <= owners
    assert any("abseil" in name for name in owners)
    assert b"LESSER GENERAL PUBLIC LICENSE" in terms["elfutils/COPYING-LGPLV3"]
    assert b"Version 3" in terms["elfutils/COPYING"]
    assert re.search(rb"sourceware.org/elfutils/ftp/0\.\d+/", terms["NOTICE.txt"])
