"""Everyday programs do the same under memtally. This is the short part of scripts/sweep."""

import re
import runpy
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run

SCRIPT = ROOT / "scripts/sweep"
SWEEP = runpy.run_path(str(SCRIPT))
SHORT = [job for job in SWEEP["read_jobs"](ROOT / "tests/sweep/jobs.txt") if job.is_short]


def sweep(*arguments):
    return run(sys.executable, SCRIPT, "--build", BUILD, "--deadline", 120, *arguments, timeout=600)


@pytest.mark.parametrize("job", SHORT, ids=lambda job: "+".join(job.needs))
def test_a_program_does_the_same_when_it_is_recorded(job):
    result = sweep(re.escape(job.command) + "$")
    if result.out.startswith("Skipped"):
        pytest.skip(result.out.splitlines()[0])
    assert result.status == 0 and result.out.startswith("1 jobs passed"), result.out + result.err


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ('test -z "$LD_PRELOAD"', "status: +1"),
        ("echo ${LD_PRELOAD:+recorded} >&2", "stderr: +recorded"),
        ('test -z "$LD_PRELOAD" || sleep 60', "status: +still running after 2 s"),
        ("false", "fails without memtally too"),
        ("echo $$", "varies without memtally too"),
    ],
    ids=["status", "stderr", "hang", "broken", "unstable"],
)
def test_the_sweep_can_fail(command, complaint):
    Path("jobs.txt").write_text(f"[bash]\n{command}\n[no-such-package]\ntrue\n")
    result = sweep("--jobs", "jobs.txt", *(("--deadline", 2) if "sleep" in command else ()))
    assert result.status == 1 and complaint in result.out, result.out + result.err
    assert "Skipped for lack of: no-such-package" in result.out
