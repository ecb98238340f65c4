"""Judges who is said to hold the memory of a program in tests/programs/holders, whose header has the truth.

build: COMMAND              How to compile it
holder: NAME LOW..HIGH      The MiB of the holders whose path has that name
unheld: KIND LOW..HIGH      The MiB of that kind
says: PATTERN               It is in the text report
"""

import re

from answers import packages_of, record_case
from harness import MEMTALLY, MIB, ROOT, largest, output, report
from python_programs import require

CASES = sorted((ROOT / "tests/programs/holders").glob("[a-z]*.*"))


def held_by(name, holders):
    return sum(holder["bytes"] for holder in holders if name in holder["path"])


def judge(source):
    def field(key):
        return re.findall(rf"^(?:#|//) {key}: (.*)$", source.read_text(), re.M)

    def assert_within(size, span):
        low, high = map(float, span.split(".."))
        assert low <= size / MIB <= high, said

    require(*packages_of(source), *re.findall("import (numpy)", source.read_text()))
    record_case(source, field("build"), options=["--holders"])
    said = output(MEMTALLY, "report", "run.db")
    process = largest(report())
    assert process["looks"]["kept"][0]["partial"] is None
    for name, span in map(str.split, field("holder")):
        assert_within(held_by(name, process["holders"]), span)
    for kind, span in map(str.split, field("unheld")):
        assert_within(sum(each["bytes"] for each in process["holders"] if each["kind"] == kind), span)
    assert all(re.search(pattern, said) for pattern in field("says")), said
