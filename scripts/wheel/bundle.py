"""Copies into an unpacked wheel the libraries that its files need.

Usage: bundle.py WHEEL_FOLDER LIBRARY_FOLDER

`auditwheel repair` does this for most wheels. But it would put a Python launcher in front of the command,
and would leave zlib to the system. The command and the C++ library each get their own copies, because the
way from bin/ to site-packages/ differs from one installation to the next.
"""

import shutil
import subprocess
import sys
from pathlib import Path


def patchelf(file: Path, *arguments: str) -> list[str]:
    return subprocess.check_output(["patchelf", *arguments, file], text=True).split()


def bundle(file: Path, source: Path, destination: Path, search_path: str = "$ORIGIN") -> None:
    """Copies all that `file` needs from `source` to `destination`, which is where `search_path` leads."""
    for name in patchelf(file, "--print-needed"):
        if not (source / name).exists():
            continue
        # Under a name of its own, our copy is never taken for a library that the program asks for.
        copy = destination / name.replace(".so", "-memtally.so")
        if not copy.exists():
            shutil.copyfile(source / name, copy)
            patchelf(copy, "--set-soname", copy.name)
            bundle(copy, source, destination)
        patchelf(file, "--replace-needed", name, copy.name)
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
    patchelf(file, "--remove-rpath")
    patchelf(file, "--force-rpath", "--set-rpath", search_path)


def main(wheel: Path, source: Path) -> None:
    [prefix] = wheel.glob("*.data/data")
    package = wheel / "memtally"
    # These need only glibc, but conda-forge's compiler gives everything a search path into its own folder.
    for file in prefix / "libexec/memtally/libmemtally_probe.so", package / "libmemtally_python.so":
        patchelf(file, "--remove-rpath")
    bundle(prefix / "bin/memtally", source, prefix / "libexec/memtally", "$ORIGIN/../libexec/memtally")
    for file in sorted(package.glob("lib/libmemtally*.so.*")):
        bundle(file, source, package / "lib")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
