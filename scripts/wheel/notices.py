"""Gives an unpacked wheel the licences of the code inside it, and an index of them in NOTICE.txt.

Usage: notices.py WHEEL_FOLDER TOOLCHAIN DOWNLOADS
"""

import json
import shutil
import sys
from pathlib import Path

NOTICE = """\
This wheel holds code from the projects below. Each one's terms are in the folder of its name.

{index}

SQLite is in the public domain. GCC's runtime libraries are linked in under the GCC Runtime Library Exception.
Of libiberty, only rust-demangle.c is linked in, under the unlimited permission to link that the file gives.
Of CUDA, CUPTI, NVTX and OpenCL, only headers were used: the wheel holds none of their libraries.

memtally uses libdw and libelf from elfutils, under the GNU Lesser General Public License, version 3. That
licence is in elfutils/COPYING-LGPLV3, and the General Public License that it extends is in elfutils/COPYING.

- They are the shared libraries libdw-memtally.so.1 and libelf-memtally.so.1, in the package's lib/ and in
  the environment's libexec/memtally/. You may replace those files with builds of your own, and may reverse
  engineer memtally in order to debug such a change.
- Their source is elfutils {version}, with no change. It is at https://sourceware.org/elfutils/ftp/{version}/
  and in Debian's archive. The scripts that compiled it, and that changed the libraries' sonames and search
  paths, are in elfutils/build/.
"""


def first_comment(header: Path) -> str:
    return header.read_text().partition("*/")[0] + "*/\n"


def main(wheel: Path, toolchain: Path, downloads: Path) -> None:
    [licences] = (folder / "licenses" for folder in wheel.glob("*.dist-info"))
    index = {}

    def copy(name: str, files: list[Path]) -> None:
        if not files:
            sys.exit(f"notices.py: found no licence for {name}")
        (licences / name).mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, licences / name / file.name)

    for record in [
        *toolchain.glob("libraries/conda-meta/*.json"),
        *toolchain.glob("headers/conda-meta/*.json"),
    ]:
        package = json.loads(record.read_text())
        index[package["name"]] = f"{package['version']} ({package['license']})"
        saved = toolchain / "notices" / package["name"]
        if package["name"] != "libsqlite":
            copy(package["name"], [file for file in saved.glob("licenses/**/*") if file.is_file()])
        if package["name"] == "elfutils":
            copy("elfutils/build/conda-forge", [file for file in saved.glob("recipe/*") if file.is_file()])

    sources = {folder.name: folder for folder in toolchain.glob("sources/*")}
    sources |= {"protozero": downloads / "protozero-src", "libiberty": downloads / "libiberty-src/libiberty"}
    for name, folder in sources.items():
        index.setdefault(name, "(from its source)")
        copy(name, [*folder.glob("LICENSE*"), *folder.glob("COPYING*")])
    copy("elfutils/build", [Path(__file__).with_name(name) for name in ("toolchain.sh", "bundle.py")])

    for module in toolchain.glob("headers/lib/node_modules/d3/node_modules/d3-*"):
        copy(f"d3/{module.name}", [module / "LICENSE"])
    # NVIDIA's headers have terms of their own, which their packages' licences do not repeat.
    [cuda] = toolchain.glob("headers/targets/*/include")
    (licences / "cuda-cupti-dev/HEADERS").write_text(first_comment(cuda / "cupti_activity.h"))
    (licences / "cuda-nvtx-dev/HEADERS").write_text(first_comment(cuda / "nvtx3/nvToolsExt.h"))

    version = (sources["elfutils"] / "NEWS").read_text().split()[1]
    lines = "\n".join(f"  {name} {terms}" for name, terms in sorted(index.items()))
    (licences / "NOTICE.txt").write_text(NOTICE.format(index=lines, version=version))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
