"""Toolkits other than the one that memtally was built with: none at all, and CUDA 12's from its wheels."""

import importlib.util
from pathlib import Path

import pytest
from device_harness import assert_counters, needs
from harness import MIB, ROOT, output, record, rows

SOURCES = ROOT / "tests/programs/devices"
WHEELS = ("cuda_cupti", "cuda_runtime", "cuda_nvcc", "nvtx")


@pytest.fixture
def cuda_12():
    """The folder that NVIDIA's wheels install into."""
    package = importlib.util.find_spec("nvidia")
    for folder in package.submodule_search_locations if package else []:
        if all(Path(folder, wheel, "include").exists() for wheel in WHEELS):
            return Path(folder)
    return pytest.skip(
        f"install {' '.join('nvidia-' + wheel.replace('_', '-') + '-cu12' for wheel in WHEELS)}"
    )


def compile_against(wheels, *arguments):
    includes = [f"-isystem{wheels / wheel}/include" for wheel in WHEELS]
    output("g++", "-std=c++20", "-Werror", f"-I{ROOT}/src", *includes, *arguments)


def test_a_build_without_the_toolkit_says_what_it_leaves_out():
    hidden = [f"-DMEMTALLY_{part}_INCLUDE_DIR=OFF" for part in ("CUDA", "CUPTI", "NVTX")]
    said = output("cmake", "-S", ROOT, "-B", "build", "-G", "Ninja", *hidden)
    assert "Leaving out CUDA recording" in said
    assert "Leaving out NVTX recording" in said
    assert "probe/adapters/cuda/left_out.cpp" in Path("build/build.ninja").read_text()


def test_the_probe_compiles_against_cuda_12(cuda_12):
    sources = [
        path for part in ("cuda", "nvtx") for path in (ROOT / "src/probe/adapters" / part).glob("*.cpp")
    ]
    assert sources
    Path("all.cpp").write_text("".join(f'#include "{path}"\n' for path in sources if path.stem != "left_out"))
    compile_against(cuda_12, "-fsyntax-only", "all.cpp")


@needs("cuda_scenarios", "built without the CUDA toolkit")
def test_the_probe_as_built_reads_cuda_12s_callbacks_and_records(cuda_12):
    double = Path.cwd() / "libcupti.so.12"
    real = f'-DREAL_CUPTI="{cuda_12}/cuda_cupti/lib/{double.name}"'
    compile_against(
        cuda_12,
        "-shared",
        "-fPIC",
        "-pthread",
        real,
        f"-Wl,-soname,{double.name}",
        SOURCES / "cupti_double.cpp",
        "-o",
        double,
    )
    compile_against(cuda_12, SOURCES / "cuda_scenarios.cpp", "-pthread", "-o", "scenarios")

    first, _ = record("./scenarios", "memory", MEMTALLY_CUPTI=str(double))["devices"]
    assert_counters(first, alloc_bytes=6465, peak_bytes=6420, leaked_bytes=1305, pool_peak_bytes=32 * MIB)
    assert rows("SELECT * FROM warnings") == []
    [device] = record("./scenarios", "work", MEMTALLY_CUPTI=str(double))["devices"]
    assert_counters(device, executed_op_count=5, executed_op_time=1505, zero_fill_bytes=64)
    assert_counters(device, to_device_bytes=4000, from_device_bytes=500, device_copy_bytes=67)
    assert rows("SELECT kernel_time_ns FROM device_operations WHERE name = 'forward'") == [(1000,)]
