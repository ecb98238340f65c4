"""What a build from source asks for, and what it says when something is missing."""

import re

from harness import ROOT, run


def configure(*options):
    result = run("cmake", "-S", ROOT, "-B", "build", "-G", "Ninja", *options)
    return result.status, " ".join((result.out + result.err).split())


def test_a_missing_build_dependency_is_named():
    status, said = configure("-DCMAKE_IGNORE_PREFIX_PATH=/usr;/;/usr/local")
    assert status != 0
    assert re.search(r"sudo apt-get install .*libdw-dev", said)


def test_an_optional_part_is_left_out_unless_it_is_asked_for():
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("PkgConfig", "OpenCL")]
    status, said = configure(*hidden)
    assert status == 0, said
    assert "Leaving out memtally::metrics: it needs pkg-config and prometheus-cpp" in said
    assert "Leaving out the pool's OpenClDevice: it needs OpenCL's headers" in said

    status, said = configure("-DMEMTALLY_WITH_PROMETHEUS=ON")
    assert status != 0
    assert "MEMTALLY_WITH_PROMETHEUS is on, but memtally::metrics needs pkg-config and prometheus-cpp" in said
