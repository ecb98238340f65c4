"""Usage: make.py FOLDER VERSION. Installs that release of PyPI's CUDA PyTorch without NVIDIA's libraries,
builds stand-ins for those, and writes FOLDER/bin/cuda-python, which runs it without a GPU."""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

HERE = Path(__file__).parent
DEPENDENCIES = ["filelock", "fsspec", "jinja2", "networkx", "numpy", "sympy", "typing-extensions"]
# PyTorch looks these up by name, so its libraries do not list them.
FOUND_BY_NAME = {
    "libcuda.so.1": "cuInit cuMemMap cuMemUnmap cuMemSetAccess cuMemAddressFree",
    "libnvidia-ml.so.1": """nvmlInit_v2 nvmlDeviceGetHandleByPciBusId_v2 nvmlDeviceGetComputeRunningProcesses
        nvmlDeviceGetNvLinkRemoteDeviceType nvmlDeviceGetNvLinkRemotePciInfo_v2 nvmlDeviceGetGpuFabricInfoV
        nvmlSystemGetCudaDriverVersion_v2""",
}
# Callers check these results.
MAKES_HANDLE = "(long* handle) { return !(*handle = 1); }"
NINE_ARGUMENTS = "".join(f"long unused{number}," for number in range(9))
BODIES = {
    "cublasCreate_v2": MAKES_HANDLE,
    "cublasLtCreate": MAKES_HANDLE,
    "cublasLtMatmulAlgoGetHeuristic": f"({NINE_ARGUMENTS} int* count) {{ return !(*count = 1); }}",
}
NVIDIA_NAME = re.compile(r"_*(cu[A-Za-z]|nv[a-z]|p?nccl)")


def output(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def wanted_symbols(torch_libraries):
    """Returns {library: {symbol: version}}. Those without a version go to the runtime."""
    wanted = defaultdict(dict, {name: dict.fromkeys(text.split()) for name, text in FOUND_BY_NAME.items()})
    unversioned = {}
    for path in torch_libraries:
        headers = output("objdump", "--private-headers", path)
        for name in re.findall(r"NEEDED +(lib(?:cu|nv|nccl)\S+)", headers):
            wanted[name] |= {}
        owners = {
            version: name
            for name, versions in re.findall(r"required from (\S+):\n((?: +0x.*\n)+)", headers)
            for version in re.findall(r"(\S+)\n", versions)
        }
        for symbol in output("nm", "--dynamic", "--undefined-only", "--format=just-symbols", path).split():
            name, _, version = symbol.partition("@")
            if owners.get(version) in wanted:
                wanted[owners[version]][name] = version
            elif not version and NVIDIA_NAME.match(name):
                unversioned[name] = None
    (runtime,) = (name for name in wanted if name.startswith("libcudart."))
    wanted[runtime] = unversioned | wanted[runtime]
    return runtime, wanted


def build(folder, name, symbols, *more):
    source, script = folder / f"{name}.c", folder / f"{name}.map"
    source.write_text(
        "".join(f"__attribute__((weak)) int {s}{BODIES.get(s, '(void) { return 0; }')}\n" for s in symbols)
    )
    versions = {version for version in symbols.values() if version}
    names_in = {version: "".join(f"{s}; " for s in symbols if symbols[s] == version) for version in versions}
    script.write_text("".join(f"{version} {{ {names} }};\n" for version, names in names_in.items()))
    flags = [f"-Wl,-soname,{name}", *([f"-Wl,--version-script={script}"] if versions else [])]
    output("cc", "-shared", "-fPIC", "-pthread", "-o", folder / name, source, *flags, *more)


def main(folder, version):
    output(sys.executable, "-m", "venv", folder)
    install = [folder / "bin/pip", "install", "--quiet", "--no-compile"]
    output(*install, *DEPENDENCIES)
    output(*install, "--no-deps", f"torch=={version}")
    libraries = folder / "standin"
    libraries.mkdir(exist_ok=True)
    runtime, wanted = wanted_symbols(folder.glob("lib/python*/site-packages/torch/lib/*.so"))
    build(
        libraries, runtime, wanted.pop(runtime), HERE / "runtime.c", f"-DCUDA_MAJOR={runtime.split('.')[2]}"
    )
    # The driver's functions are in the runtime, where dlsym finds them too.
    extras = {
        "libcuda.so.1": ["-Wl,--no-as-needed", libraries / runtime],
        "libnvidia-ml.so.1": [HERE / "nvml.c"],
    }
    for name, symbols in wanted.items():
        build(libraries, name, symbols, *extras.get(name, []))
    launcher = folder / "bin/cuda-python"
    launcher.write_text(
        f"#!/bin/sh\nLD_LIBRARY_PATH='{libraries}' exec '{folder}/bin/python' -W ignore \"$@\"\n"
    )
    launcher.chmod(0o755)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
