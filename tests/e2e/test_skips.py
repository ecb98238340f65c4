"""In CI, a test that is skipped for a missing tool fails the run."""

import shutil
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run

SKIPS = {
    "call": "def test(): pytest.skip({!r})",
    "mark": "@pytest.mark.skipif(True, reason={!r})\ndef test(): pass",
    "module": "pytest.skip({!r}, allow_module_level=True)",
}


def run_skipping(way, reason, ci):
    for name in ("conftest.py", "allowed_skips.txt"):
        shutil.copy(ROOT / "tests" / name, name)
    Path("test_it.py").write_text("import pytest\n" + SKIPS[way].format(reason))
    Path("test_other.py").write_text("def test(): pass")
    return run(sys.executable, "-B", "-m", "pytest", CI=ci, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")


@pytest.mark.parametrize("way", SKIPS)
def test_pytest_fails_on_a_skip_that_is_not_listed(way):
    result = run_skipping(way, "frob is not installed", ci="true")
    assert result.status != 0 and "allowed_skips.txt: Skipped: frob is not installed" in result.out


@pytest.mark.parametrize(("reason", "ci"), [("cannot mount a tmpfs", "true"), ("frob is not installed", "")])
def test_pytest_shows_other_skips_as_skips(reason, ci):
    result = run_skipping("call", reason, ci)
    assert result.status == 0 and "1 skipped" in result.out


@pytest.mark.parametrize(("ci", "status"), [("true", 1), ("", 0)])
def test_the_unit_tests_do_the_same(ci, status):
    only = "--gtest_filter=Symbols/CompiledWith.*/0"
    result = run(BUILD / "tests/symbols_test", only, CI=ci, PATH=str(Path.cwd()))
    assert (result.status, "[  SKIPPED ]" in result.out) == (status, status == 0)
    assert "the compiler is missing" in result.out + result.err
