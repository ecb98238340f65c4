"""The cross-built wheel on an emulated Arm machine, with Debian's kernel and glibc 2.28.

qemu-user would not do: it shows the emulator's /proc, and ignores MADV_WIPEONFORK.
"""

import re
import shlex
import shutil
import sys

import pytest
from harness import MIB, ROOT, folded_total, output
from system_harness import build_wheel, cached, conda, succeed, toolchain

KERNELS = {4096: "linux-image-cloud-arm64", 16384: "linux-image-arm64-16k"}

# The guest would take long to compile, so its compiler only hands out what this machine has built.
COMPILER = """#!/bin/sh
while [ "$1" != -o ]; do shift; done
cp "/programs/${2##*/}" "$2"
"""

# Only glibc's allocator is here, and a thread's stack cannot be as small as thread_small_stack asks.
INIT = """#!/bin/sh
export PATH=/wheel/bin:/usr/bin:/bin PYTHONPATH=/wheel LD_LIBRARY_PATH=/runtime MEMTALLY_BUILD_DIR=/wheel
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
cd /tmp
section() { echo "@@ $1"; shift; "$@" 2>&1 | cat; }
section machine python -c 'import os; print(os.uname().machine, os.sysconf("SC_PAGESIZE"))'
section programs python -m pytest --quiet --color=no --tb=short /tests/e2e/test_programs.py \\
  -k 'not (jemalloc or mimalloc or tcmalloc or allocator or thread_small_stack)'
section run memtally run -o run.db -- python /numpy_training.py --steps 50
section report memtally report run.db
section peak memtally export run.db --format folded --metric peak
section library memtally run -q -o library.db -- /programs/neighbour
echo "@@ end"
poweroff -f
"""


def debian_arm64(package, *files):
    """Those files of an arm64 package of Debian 13, or of the kernel that it stands for."""

    def make(folder):
        (folder / "lists/partial").mkdir(parents=True)
        keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
        (folder / "sources.list").write_text(
            f"deb [signed-by={keyring}] http://deb.debian.org/debian trixie main"
        )
        settings = {
            "APT::Architecture": "arm64",
            "APT::Architectures": "arm64",
            "Dir::State::status": "/dev/null",
        }
        settings |= {"Dir::State": folder, "Dir::Cache": folder, "Dir::Etc::sourceparts": "-"}
        settings |= {"Dir::Etc::sourcelist": folder / "sources.list"}
        options = [f"-o{name}={value}" for name, value in settings.items()]
        succeed("apt-get", *options, "update")
        real = re.search(r"Depends: (linux-image\S+)", output("apt-cache", *options, "depends", package))
        succeed("env", "-C", folder, "apt-get", *options, "download", real[1] if real else package)
        unpack = 'dpkg-deb --fsys-tarfile *.deb | tar --extract --wildcards "$@"; rm -r *.deb lists'
        succeed("env", "-C", folder, "sh", "-ec", unpack, "sh", *files)

    return cached(package, files, make)


def build_programs(folder, wheel_folder):
    compiler, _ = toolchain("aarch64")
    for source in (ROOT / "tests/programs/awkward").glob("[a-z]*.c*"):
        for flags in re.findall(r"^// build: (.*)$", source.read_text(), re.M):
            if not re.search(r"-l\w+malloc", flags):
                words = shlex.split(flags.format(src=shlex.quote(str(source)), out=folder / source.stem))
                language = "g++" if source.suffix == ".cpp" else "gcc"
                # Arm's distributions sign return addresses, which an unwinder must undo.
                protection = "-mbranch-protection=standard"
                output(compiler + language, protection, *words, "-Wl,--as-needed", "-ldl", "-lpthread")
    package = wheel_folder / "memtally"
    library = (f"-I{package}/include", f"-L{package}/lib", "-lmemtally", "-Wl,-rpath,/wheel/memtally/lib")
    source = ROOT / "tests/systems/neighbour.cpp"
    output(compiler + "g++", "-std=c++20", source, *library, "-o", folder / "neighbour")


@pytest.fixture(scope="module")
def initramfs(tmp_path_factory):
    wheel = build_wheel("aarch64")
    _, sysroot = toolchain("aarch64")
    python = conda("python-aarch64", "--platform", "linux-aarch64", "--no-pyc", "python=3.12")
    root = tmp_path_factory.mktemp("root")
    root.chmod(0o755)
    for name in ("bin", "dev", "proc", "programs", "runtime", "sys", "tmp"):
        (root / name).mkdir()
    unused = shutil.ignore_patterns("*.a", "gconv", "locale", "share", "tests", "conda-meta")
    shutil.copytree(sysroot / "lib64", root / "lib64", symlinks=True, ignore=unused)
    shutil.copytree(python, root / "usr", symlinks=True, ignore=unused)
    shutil.copytree(ROOT / "tests", root / "tests")
    for file in ROOT / "pytest.ini", ROOT / "examples/numpy_training.py":
        shutil.copy(file, root)
    shutil.copy(debian_arm64("busybox-static", "./usr/bin/busybox") / "usr/bin/busybox", root / "bin")
    links = {"lib": "lib64", "bin/sh": "busybox"}
    links |= {f"runtime/{name}": f"/usr/lib/{name}" for name in ("libstdc++.so.6", "libgcc_s.so.1")}
    for name, target in links.items():
        (root / name).symlink_to(target)
    for name, text in {"init": INIT, "bin/gcc": COMPILER, "bin/g++": COMPILER}.items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)

    target = ("--platform", "manylinux_2_28_aarch64", "--python-version", "3.12", "--only-binary", ":all:")
    succeed(
        sys.executable, "-m", "pip", "install", *target, "--target", root / "wheel", wheel, "pytest", "numpy"
    )
    build_programs(root / "programs", root / "wheel")
    # Some programs know their libraries by the paths that they had here.
    (root / root.relative_to("/")).mkdir(parents=True)
    (root / root.relative_to("/") / "programs").symlink_to("/programs")
    archive = root.with_name("initramfs")
    succeed("env", "-C", root, "sh", "-c", 'find . | cpio --create --format=newc --quiet >"$0"', archive)
    return archive


@pytest.fixture(scope="module", params=KERNELS, ids=lambda size: f"{size // 1024}KiB-pages")
def printed(request, initramfs):
    """What each section of INIT printed."""
    [kernel] = debian_arm64(KERNELS[request.param], "./boot/vmlinuz*").glob("boot/vmlinuz*")
    machine = (
        "-machine",
        "virt",
        "-cpu",
        "max,pauth-impdef=on,sve=off",
        "-smp",
        2,
        "-m",
        "3G",
        "-nic",
        "none",
    )
    boot = ("-kernel", kernel, "-initrd", initramfs, "-append", "console=ttyAMA0 loglevel=1 panic=-1")
    console = succeed("qemu-system-aarch64", *machine, *boot, "-nographic", "-no-reboot")
    initramfs.with_name(f"console-{request.param}.txt").write_text(console)
    sections = dict(re.findall(r"^@@ (\w+)\n(.*?)(?=^@@|\Z)", console, re.M | re.S))
    assert "end" in sections, console
    assert sections["machine"] == f"aarch64 {request.param}\n"
    return sections


def test_the_awkward_programs_get_their_exact_figures(printed):
    assert re.search(r"^\d\d+ passed", printed["programs"], re.M), printed["programs"]


def test_the_numpy_example_is_recorded_and_reported(printed):
    assert "step 50: loss" in printed["run"]
    assert "warning" not in printed["run"]
    assert 48 * MIB <= folded_total(printed["peak"], "train;train_step;softmax") <= 52 * MIB
    assert re.search(r"f32\[512,500] +numpy_training.py:33", printed["report"])


def test_the_library_runs_recorded(printed):
    assert re.findall(r": (\d)$", printed["library"], re.M) == ["1", "1", "0"], printed["library"]
