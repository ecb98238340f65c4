"""The library as a runtime's author meets it: installed, linked in each way, and run alone and recorded."""

import doctest
import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import BUILD, MEMTALLY, MIB, ROOT, folded, folded_total, largest, output, record, report, run

CONSUMERS = ROOT / "tests/consumers"
STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
PAGES = (
    "README c-api snapshots stack-tree operation-profile buffer-log device-statistics buffer-pool counters"
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    output("cmake", "--install", BUILD, "--component", "library", "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


def configure(project, folder, *options):
    return run("cmake", "-G", "Ninja", "-S", CONSUMERS / project, "-B", folder, *options)


def built(project, folder, *options):
    for result in (
        configure(project, folder, *options),
        run("cmake", "--build", folder, timeout=900),
    ):
        assert result.status == 0, result.out + result.err
    return folder / "instrumented"


@pytest.fixture(scope="module")
def c_installed(prefix):
    return built("c", prefix.parent / "c", f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.fixture(scope="module")
def cpp_installed(prefix):
    return built("cpp", prefix.parent / "cpp", f"-DCMAKE_PREFIX_PATH={prefix}")


@pytest.fixture(scope="module")
def cpp_from_sources(tmp_path_factory):
    unity = ("-DCMAKE_UNITY_BUILD=ON", "-DCMAKE_UNITY_BUILD_BATCH_SIZE=0")
    return built("cpp", tmp_path_factory.mktemp("sources"), f"-DMEMTALLY_SOURCES={ROOT}", *unity)


def leaking_functions(process):
    return {leak["frames"][-1].split(" (")[0] for leak in process["leaks"]}


def rows(sql):
    with closing(sqlite3.connect("run.db")) as capture:
        return sorted(capture.execute(sql), key=str)


def without_parameters(text):
    return re.sub(r"(?<=\w)\([^()]*\)", "", text)


def total(metric, frames):
    return folded_total(without_parameters(folded(metric)), frames)


@pytest.mark.parametrize("consumer", ["c_installed", "cpp_installed", "cpp_from_sources"])
def test_every_call_reaches_the_capture_once(consumer, request):
    process = record(request.getfixturevalue(consumer))

    assert rows("SELECT name, category, is_phase, calls, allocations, allocated_bytes FROM operations") == [
        ("matmul", "BLAS", 0, 3, 3, 3000),
        ("pack", "", 0, 6, 6, 144),
        ("train", "", 1, 1, 9, 3144),
    ]
    assert process["steps"] == 3
    operations = {each["name"]: each for each in process["operations"]}
    matmul, pack = operations["matmul"], operations["pack"]
    assert matmul["self_time_ns"] + pack["time_ns"] == matmul["time_ns"] == total("op-time", "train;matmul")
    assert "memtally" not in folded("op-time")
    assert total("op-time", "train;matmul;pack") == pack["time_ns"] > 0

    assert process["pools"] == [
        {"name": "arena", "device": None, "reserved_bytes": MIB, "peak_used_bytes": 262144 + 65536}
    ]
    assert [
        [each[key] for key in ("name", "bytes", "dtype", "shape", "op")] for each in process["buffers"]
    ] == [
        ["weights", 262144, "f32", [128, 512], None],
        ["hidden", 65536, "f16", None, "matmul"],
        ["cache", 8192, None, None, None],
    ]
    assert all(each["site"].startswith("instrumented.c") for each in process["buffers"])
    assert rows("SELECT name FROM buffers WHERE is_view") == [("row",)]
    assert rows("SELECT name, device FROM buffers WHERE moment = 'end'") == [("cache", "gpu0")]
    # The pool and its buffers lie in the arena's block, and add nothing to it.
    assert total("peak", "reserve_arena") == MIB
    assert process["peak_bytes"] < MIB + 262144

    # What the library keeps for itself is no leak of the program's.
    assert leaking_functions(process) <= {"reserve_arena", "forget_cache"}

    (device,) = process["devices"]
    assert (device["name"], device["api"]) == ("gpu0", "mine")
    assert {name: value for name, value in device["counters"].items() if value and "_time" not in name} == {
        **{"alloc_count": 2, "alloc_success_count": 2, "alloc_bytes": 8704, "peak_bytes": 8704},
        **{"free_count": 1, "free_bytes": 512, "leaked_bytes": 8192, "executed_op_count": 1},
        **{"to_device_count": 1, "to_device_bytes": 512, "double_to_float_count": 1},
        **{f"{row}_count": 1 for row in ("evict", "evict_by_size", "device_to_shadow")},
        **{f"{row}_bytes": 512 for row in ("evict", "evict_by_size", "device_to_shadow")},
    }
    assert [device["counters"][f"{row}_time"] for row in ("alloc", "evict", "evict_copy")] == [30, 90, 70]
    assert device["kernels"] == [{"name": "gemm", "launches": 1, "time_ns": 5_000_000}]
    assert total("device-peak", "main;use_device") == 8704

    assert process["counters"] == [{"category": "model", "name": "tokens", "value": 384}]
    assert rows("SELECT text FROM warnings") == []
    text = output(MEMTALLY, "report", "run.db")
    assert [
        name for name in ("weights", "arena", "matmul", "gpu0", "gemm", "tokens") if name not in text
    ] == []


def check_own_books(printed):
    figures, methods, hitters, leaks, _ = without_parameters(printed).split("\f")
    assert figures.startswith("Operations: 9,")
    assert re.search(r"^ +3  pack > matmul$", figures, re.M)
    assert re.search(r"^ +matmul \(instrumented.cpp:\d+\) .* 3 calls]$", methods, re.M)
    assert re.search(r"1 +gemm +0.005 +1", hitters)
    assert leaks.startswith("[on gpu0]")
    assert re.search(r"forget_cache \(instrumented.cpp:\d+\).*8192 bytes", leaks.splitlines()[-1])


@pytest.mark.parametrize("consumer", ["cpp_installed", "cpp_from_sources"])
def test_a_runtime_prints_its_own_books_without_the_tool(consumer, request):
    check_own_books(output(request.getfixturevalue(consumer), "print"))


def test_its_own_books_and_the_capture_leave_each_other_alone(cpp_installed):
    check_own_books(output(MEMTALLY, "run", "-o", "run.db", "--", cpp_installed, "print"))
    assert rows("SELECT name, calls FROM operations") == [("matmul", 3), ("pack", 6), ("train", 1)]
    assert rows("SELECT reserved_bytes, peak_used_bytes FROM pools") == [(MIB, 262144 + 65536)]
    assert leaking_functions(largest(report())) == {"reserve_arena", "forget_cache"}


@pytest.mark.parametrize(
    "command", [("cc", "-std=c99", "c/instrumented.c"), ("c++", "-std=c++20", "cpp/instrumented.cpp")]
)
def test_one_definition_compiles_the_instrumentation_out(command, prefix):
    compiler, standard, source = command
    output(compiler, standard, *STRICT, "-DMEMTALLY_DISABLE", f"-I{prefix}/include", CONSUMERS / source)
    process = record("./a.out")
    assert not any(process[key] for key in ("operations", "steps", "pools", "buffers", "devices", "counters"))
    assert total("allocated", "train") == MIB + 3000 + 144


def test_add_subdirectory_looks_only_for_the_librarys_own_dependencies(cpp_from_sources):
    cache = (cpp_from_sources.parent / "CMakeCache.txt").read_text()
    assert "absl_DIR" in cache
    assert re.findall(r"^\w*(?:sqlite|cli11|nlohmann|protozero|gtest|python)\w*:", cache, re.M | re.I) == []


def test_a_missing_component_is_named(cpp_installed, prefix):
    result = configure("cpp", cpp_installed.parent, "-DMORE_COMPONENTS=tensors")
    assert result.status != 0
    assert 'no component "tensors"' in " ".join(result.err.split())


def test_the_installed_libraries_export_nothing_but_their_own(prefix):
    symbols = output("nm", "--dynamic", "--defined-only", "-j", *prefix.rglob("libmemtally*.so")).split()
    assert "memtally_step" in symbols
    assert [name for name in symbols if "memtally" not in name] == []


def test_the_installed_libraries_export_every_public_function_and_no_private_one(prefix):
    def functions(*arguments):
        return set(re.findall(r" T (memtally.*)", output("nm", "--demangle", "--defined-only", *arguments)))

    def is_private(name):
        return re.match(r"memtally::(?!detail::)[a-z_]+::", name)

    parts = [
        archive for part in ("core", "library", "pool") for archive in (BUILD / "src" / part).rglob("*.a")
    ]
    defined = functions(*parts)
    assert any(map(is_private, defined))
    public = {name for name in defined if not is_private(name)}
    exported = functions("--dynamic", *prefix.rglob("libmemtally*.so"))
    assert public - exported == set()
    assert list(filter(is_private, exported)) == []


OTHER_LAYOUTS = {"-D_GLIBCXX_USE_CXX11_ABI=0": "GLIBCXX_USE_CXX11_ABI_0", "-D_GLIBCXX_DEBUG": "GLIBCXX_DEBUG"}


def link(prefix, source, *flags):
    path = str(next(prefix.rglob("pkgconfig")))
    library = shlex.split(output("pkg-config", "--cflags", "--libs", "memtally", PKG_CONFIG_PATH=path))
    Path("program.cpp").write_text(source)
    return run("c++", "-std=c++20", *STRICT, *flags, "program.cpp", *library)


@pytest.mark.parametrize("flag", OTHER_LAYOUTS)
def test_another_layout_of_the_standard_types_works_or_does_not_link(prefix, flag):
    source = """
        #include <memtally/instrument.hpp>
        #include <memtally/memtally.h>
        int main() {
          const memtally::PhaseScope phase("train");
          const memtally::OperationScope scope("matmul");
          memtally_step();
        #ifdef BUFFER
          const memtally::TrackedBuffer buffer({.name = "weights", .bytes = 8, .shape = {2}});
        #endif
        }"""
    refused = link(prefix, source, flag, "-DBUFFER")
    assert refused.status != 0 and f"memtally_was_not_built_with_{OTHER_LAYOUTS[flag]}" in refused.err
    assert link(prefix, source, flag).status == 0
    process = record("./a.out")
    assert ({each["name"] for each in process["operations"]}, process["steps"]) == ({"train", "matmul"}, 1)


def test_every_public_type_whose_size_depends_on_the_build_has_an_abi_tag(prefix):
    headers = sorted((prefix / "include/memtally").glob("*.hpp"))
    text = "".join(header.read_text().split("namespace detail {\n\n")[0] for header in headers)
    names = re.findall(r"^(?:struct|class) (?:MEMTALLY_\w+ )?(\w+) [{:]", text, re.M)
    names.append("StackTree::Node")
    source = "".join(f"#include <memtally/{header.name}>\n" for header in headers)
    source += "#include <cstdio>\n#include <typeinfo>\nusing namespace memtally;\nint main() {"
    source += "".join(f'printf("%s %zu\\n", typeid(void({name}*)).name(), sizeof({name}));' for name in names)
    source += "}"

    def sizes(*flags):
        result = link(prefix, source, *flags)
        assert result.status == 0, result.err
        return dict(line.split() for line in output("./a.out").splitlines())

    usual = sizes()
    assert len(usual) > 40
    for flag in OTHER_LAYOUTS:
        assert [name for name, size in sizes(flag).items() if usual.get(name, size) != size] == []


def examples():
    """Each page's C and C++ blocks, which are whole programs, with the output that is shown after them."""
    pattern = r"```(c|cpp)\n(.*?)```\n(?:\n(It prints|One run printed)[^\n]*:\n\n```text\n(.*?)```)?"
    for page in PAGES.split():
        text = (ROOT / f"docs/library/{page}.md").read_text()
        for number, found in enumerate(re.findall(pattern, text, re.S)):
            yield pytest.param(*found, id=f"{page}-{number}")


@pytest.mark.parametrize(("language", "code", "lead_in", "shown"), list(examples()))
def test_the_manuals_examples_build_with_pkg_config_and_print_what_it_shows(
    language, code, lead_in, shown, prefix
):
    packages = ["memtally"]
    packages += ["memtally-pool"] * ("buffer_pool.hpp" in code)
    packages += ["memtally-metrics"] * ("metrics_server.hpp" in code)
    path = next(prefix.rglob("pkgconfig"))
    flags = shlex.split(output("pkg-config", "--cflags", "--libs", *packages, PKG_CONFIG_PATH=str(path)))
    source = Path(f"example.{language}")
    source.write_text(code)
    output(
        *(("cc", "-std=c99") if language == "c" else ("c++", "-std=c++20")), "-g1", *STRICT, source, *flags
    )

    printed = output("./a.out")
    if lead_in == "One run printed":
        printed, shown = (re.sub(r"\d+", "0", text) for text in (printed, shown))
    assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
