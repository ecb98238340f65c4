"""Judges the answer to a user's problem: a program in tests/programs/answers, with its truth in its header.

build: COMMAND                      How to compile it
expect: METRIC FRAMES LOW..HIGH     That sum in MiB, over all processes. `*` is every stack
finding: ID, no-finding: ID         The report has that finding, or does not. `*` is any
says:, never-says:, never-frame:    A pattern in the text report, not in it, or in no growing stack
mend: OLD => NEW, mend: NAME=VALUE  The report's remedy, as a change to the source or to the environment
falls: FIGURE                       What the remedy must lower by a third or more
"""

import re
import shlex
import statistics
import sys
from pathlib import Path

from harness import (
    MEMTALLY,
    MIB,
    ROOT,
    folded,
    folded_total,
    largest,
    output,
    report,
    rows,
    run,
    run_recorded,
)
from python_programs import PYTHON, require

CASES = sorted((ROOT / "tests/programs/answers").glob("[a-z]*.*"))
FIGURES = {
    "growth": lambda: folded_total(folded("growth")),
    # For PyTorch, whose aligned blocks can fragment glibc's heap so that RSS grows even after the remedy.
    "requested_growth": lambda: sum(
        each["bytes"]
        for each in largest(report())["growth"]
        if (each["heap"], each["kind"]) == ("host", "blocks")
    ),
    "peak_rss": lambda: largest(report())["peak_rss_bytes"],
    "peak_pss": lambda: report()["peak_pss_bytes"],
    "usual_rss": lambda: statistics.median(rss for (rss,) in rows("SELECT rss_bytes FROM timeline")),
}


def packages_of(source):
    """Those that it imports from outside the standard library, apart from NumPy."""
    imported = set(re.findall(r"^ *(?:import|from) (\w+)", source.read_text(), re.M))
    return sorted(imported - sys.stdlib_module_names - {"numpy"})


def record_case(source, builds, options=(), **env):
    program = Path.cwd() / source.stem
    for line in builds:
        output(*shlex.split(line.format(src=shlex.quote(str(source)), out=program)))
    result = run_recorded(*([program] if builds else [PYTHON, source]), options=options, **env)
    assert result.status == 0, result.err


def judge(source):
    text = source.read_text()

    def field(key):
        return re.findall(rf"^(?:#|//) {key}: (.*)$", text, re.M)

    require(*packages_of(source))
    record_case(source, field("build"))
    said = (
        output(MEMTALLY, "report", "run.db", "--no-source").replace(source.name, "").replace(source.stem, "")
    )
    for metric, frames, span in (line.split() for line in field("expect")):
        size = folded_total(folded(metric), frames.strip("*"))
        low, high = map(float, span.split(".."))
        assert low <= size / MIB <= high, f"{metric} {frames}\n{said}"
        if metric == "growth" and (low > 0 or frames == "*"):
            assert run(MEMTALLY, "check", "run.db", "--max-growth", "5MiB").status == int(low > 0)
    found = {finding["id"] for finding in report()["findings"]}
    assert set(field("finding")) <= found, said
    assert not (found if "*" in field("no-finding") else found & set(field("no-finding"))), said
    assert all(re.search(pattern, " ".join(said.split())) for pattern in field("says")), said
    assert not any(re.search(pattern, said) for pattern in field("never-says")), said
    for pattern in field("never-frame"):
        assert not any(re.search(pattern, frame) for frame in re.split(r"[;\n]", folded("growth")))

    for figure in field("falls"):
        before, mended, env = FIGURES[figure](), Path(source.name), {}
        code = re.sub(r"^(#|//) .*\n", "", text, flags=re.M)
        for mend in field("mend"):
            if " => " in mend:
                old, new = mend.split(" => ")
                assert code.count(old) == 1
                code = code.replace(old, new)
            else:
                env.update([mend.split("=")])
        mended.write_text(code)
        record_case(mended, field("build"), **env)
        assert FIGURES[figure]() < before * 2 / 3
