"""Other Linux systems to try the wheel on. Each is a root folder, which is made once, kept under
~/.cache/memtally/systems and entered with bubblewrap. They share this machine's kernel."""

import inspect
import os
import platform
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from harness import ROOT

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "memtally")
SUDO = ["sudo"] if os.geteuid() else []
HOUR = 3600


def succeed(*command, **env):
    """As `output`, for what may take long. It keeps the terminal, where sudo may ask for a password."""
    result = subprocess.run(
        [str(word) for word in command],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=HOUR,
        env={**os.environ, **env},
    )
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr[-20_000:]
    return result.stdout


def cached(name, recipe, make: Callable[[Path], object]):
    """A folder that `make` has filled. It is made again if the recipe has changed."""
    folder = CACHE / "systems" / name
    stamp = folder.with_name(f"{name}.recipe")
    if not stamp.exists() or stamp.read_text() != repr(recipe):
        folder.parent.mkdir(parents=True, exist_ok=True)
        stamp.unlink(missing_ok=True)
        if folder.exists():
            succeed(*(SUDO if folder.stat().st_uid == 0 else []), "rm", "-rf", "--one-file-system", folder)
        make(folder)
        stamp.write_text(repr(recipe))
    return folder


def conda(name, *arguments):
    """An environment of conda-forge's packages, which run on glibc 2.28 and later."""
    create = ["micromamba", "create", "--yes", "--override-channels", "--channel", "conda-forge"]
    return cached(name, arguments, lambda folder: succeed(*create, "--prefix", folder, *arguments))


def build_wheel(arch, *options):
    """MEMTALLY_WHEELS names a folder of wheels that scripts/build-wheel has already made here."""
    if folder := os.environ.get("MEMTALLY_WHEELS"):
        [wheel] = Path(ROOT, folder).glob(f"memtally-*_{arch}.whl")
        return wheel
    return Path(
        succeed(ROOT / "scripts/build-wheel", "--arch", arch, *options, ROOT / "build/wheel/dist").strip()
    )


def toolchain(arch):
    """What scripts/build-wheel has left: the start of its compilers' paths, and its glibc 2.28."""
    tools, triplet = CACHE / f"wheel-{arch}/tools", f"{arch}-conda-linux-gnu"
    return f"{tools}/bin/{triplet}-", tools / triplet / "sysroot"


def guest_tools():
    """A Python for the tests that run inside a system, and the commands that a bare glibc lacks."""
    return conda("tools", "python=3.12", "pip", "numpy", "pytest", "libjemalloc", "bash", "coreutils")


def debian(release):
    packages = "g++,cmake,ninja-build,libjemalloc-dev"
    bootstrap = [shutil.which("debootstrap", path=f"{os.defpath}:/usr/sbin"), "--variant=minbase"]
    return cached(
        release, packages, lambda folder: succeed(*SUDO, *bootstrap, f"--include={packages}", release, folder)
    )


def glibc_2_28():
    """The C library of AlmaLinux 8, as conda-forge's sysroot has it, with a shell and a compiler."""
    compiler, sysroot = toolchain(platform.machine())
    tools = guest_tools()

    def make(root):
        (root / "usr/bin").mkdir(parents=True)
        links = {
            "bin": "usr/bin",
            "lib": "lib64",
            "lib64": sysroot / "lib64",
            "usr/lib64": sysroot / "usr/lib64",
        }
        links |= {f"usr/bin/{file.name}": file for file in (tools / "bin").iterdir()}
        links |= {"usr/bin/sh": tools / "bin/bash"}
        for name, target in links.items():
            (root / name).symlink_to(target)
        jemalloc = f"-idirafter {tools}/include -L{tools}/lib -Wl,-rpath,{tools}/lib"
        for name in ("gcc", "g++"):
            # Before glibc 2.34, threads and dlopen have libraries of their own, which the tests do not name.
            libraries = f"{jemalloc} -Wl,--as-needed -ldl -lpthread"
            (root / "usr/bin" / name).write_text(f'#!/bin/sh\nexec {compiler}{name} "$@" {libraries}\n')
            (root / "usr/bin" / name).chmod(0o755)

    return cached("glibc-2.28", [compiler, tools, inspect.getsource(make)], make)


def inside(root, *shared):
    """The start of a command that runs in `root`. It sees the sources, the cache, the current directory and
    the folders in `shared`, and can write to the last two."""
    command = ["bwrap", "--die-with-parent"]
    for entry in root.iterdir():
        if entry.is_symlink():
            command += ["--symlink", entry.readlink(), f"/{entry.name}"]
        elif entry.name in ("bin", "etc", "lib", "lib64", "sbin", "usr", "var"):
            command += ["--ro-bind", entry, f"/{entry.name}"]
    command += ["--dev", "/dev", "--bind", "/proc", "/proc", "--ro-bind", "/sys", "/sys", "--tmpfs", "/tmp"]
    for folder in (ROOT, CACHE):
        command += ["--ro-bind", folder, folder]
    for folder in (Path.cwd(), *shared):
        command += ["--bind", folder, folder]
    return [*command, "--clearenv", "--setenv", "PATH", "/usr/bin:/bin", "--setenv", "LANG", "C.UTF-8"]
