"""`python -m memtally` prints where pip put the C and C++ library, for use in a build."""

import argparse
from pathlib import Path

FOLDERS = {
    "--include-dir": ("include", "the headers"),
    "--lib-dir": ("lib", "the shared libraries"),
    "--cmake-dir": ("lib/cmake/memtally", "the CMake package, for memtally_DIR"),
    "--pkgconfig-dir": ("lib/pkgconfig", "the .pc files, for PKG_CONFIG_PATH"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m memtally",
        description="Prints where the C and C++ library is. To record a program, use the memtally command.",
    )
    choices = parser.add_mutually_exclusive_group(required=True)
    for flag, (name, content) in FOLDERS.items():
        choices.add_argument(flag, dest="name", action="store_const", const=name, help=content)
    folder = Path(__file__).absolute().parent / parser.parse_args().name
    if not folder.is_dir():
        parser.exit(1, f"{folder} does not exist: only a copy that pip installed has the library\n")
    print(folder)


if __name__ == "__main__":
    main()
