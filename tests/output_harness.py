"""What the tests of exports, the page and `top` share."""

import functools
import tempfile
from pathlib import Path

from harness import BUILD, run_recorded

ANNOTATED = BUILD / "tests/programs/outputs/annotated"

AWKWARD = "=1+1</script><img src=x onerror=alert(1)>\"q\" 'r' \\;,\n\x1b[31m\udcff é"
AWKWARD_SHOWN = "=1+1</script><img src=x onerror=alert(1)>\"q\" 'r' \\;,\\n\\x1b[31m\\xff é"
AWKWARD_FILE_SHOWN = '=<img src=x onerror=alert(1)>"a";\\x1b[31m\\xff.cpp'

_folder = tempfile.TemporaryDirectory()


@functools.cache
def captured(*arguments, options=(), rank=None, program=ANNOTATED):
    """The capture of `annotated` with these arguments, recorded once."""
    capture = Path(tempfile.mkdtemp(dir=_folder.name)) / "run.db"
    env = {} if rank is None else {"RANK": str(rank)}
    result = run_recorded(program, *arguments, options=options, capture=capture, **env)
    assert result.status == 0, result.err
    return capture


def sampled():
    return captured("train", options=("--sample", "64KiB"))


def with_heaps(habit="leaky", options=()):
    """The capture of `heaps`, which has a pool on the host, a device, and a pool on that."""
    return captured(habit, options=options, program=ANNOTATED.with_name("heaps"))
