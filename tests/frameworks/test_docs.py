"""The guides that need a framework print what they show. tests/e2e/test_docs.py says how that is checked."""

import os
import shutil
from pathlib import Path

import pytest
from e2e.test_docs import follow
from harness import output
from python_programs import PYTHON, require
from training import CUDA_PYTHON, needs_standin, nvml_environment

LLAMA_BENCH = shutil.which(os.environ.get("LLAMA_BENCH", "llama-bench"))


def test_the_pytorch_guide():
    require("torch")
    # torchrun reads its options from these too. They keep the ranks on loopback, at a free port.
    loopback = {"PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "127.0.0.1:0", "PET_LOCAL_ADDR": "127.0.0.1"}
    # The interpreter may be a virtual environment on top of the one that has torchrun.
    scripts = Path(output(PYTHON, "-c", "import sys; print(sys.base_prefix)").strip()) / "bin"
    follow("guides/pytorch.md", folders=[scripts], GLOO_SOCKET_IFNAME="lo", **loopback)


@pytest.mark.long
@needs_standin
def test_the_guide_to_what_will_fit():
    Path("standin").mkdir()
    Path("standin/python3").symlink_to(CUDA_PYTHON)
    launcher = ("sh", "-c", 'PATH=$PWD/standin:$PATH exec "$@"', "sh")
    follow("guides/what-will-fit.md", launcher, **nvml_environment())


def test_the_llama_cpp_guide():
    require("gguf")
    if not LLAMA_BENCH:
        pytest.skip("llama-bench was not found")
    follow("guides/llama-cpp.md", folders=[Path(LLAMA_BENCH).parent])
    Path("tiny.gguf").unlink()


def test_the_devices_guide():
    if not shutil.which("clpeak"):
        pytest.skip("needs clpeak")
    follow("guides/devices.md")
