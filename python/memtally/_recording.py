"""Records a stretch of this process, which memtally need not have started.

The process runs `memtally attach` on itself, and then loads and starts the probe, so no ptrace is needed.
"""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from ctypes import PyDLL, c_char_p, c_void_p
from pathlib import Path
from typing import Any

from . import _budgets
from ._captures import read
from ._command import CaptureError, ask
from ._recorder import Recorder


class _Probe:
    def __init__(self, path: str) -> None:
        library = PyDLL(path)
        self.start = library.memtally_probe_start_v1
        self.start.argtypes, self.start.restype = [c_char_p, c_void_p], c_char_p
        self.flush = library.memtally_probe_flush_v1
        self.stop = library.memtally_probe_stop_v1


@functools.cache
def _load_probe(path: str) -> _Probe:
    try:
        return _Probe(path)
    except OSError as error:
        raise CaptureError(f"cannot load memtally's probe: {error}") from None


def _remove_folder(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Recording:
    """What `record` gives. Its figures can be read once the `with` block has ended."""

    path: Path
    """The capture. It exists from the start of the block."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        sample: str | int | None,
        force: bool,
        file_labels: Mapping[str, str] | None = None,
    ) -> None:
        self._output = path
        self._options = ([] if sample is None else [f"--sample={sample}"]) + (["--force"] if force else [])
        self._file_labels = file_labels or {}
        self._pid = 0
        self._failure: str | None = "a recording has its figures only once its `with` block has ended"

    def __enter__(self) -> "Recording":
        if self._pid:
            raise CaptureError("a recording can be made only once; call memtally.record() again")
        self._pid = os.getpid()
        if self._output is None:
            folder = tempfile.mkdtemp(prefix="memtally-capture-")
            weakref.finalize(self, _remove_folder, folder, self._pid)
            self._output = os.path.join(folder.replace("%", "%%"), "run.db")
        self._recorder = Recorder(["-o", os.fspath(self._output), *self._options])
        has_started = False
        try:
            probe, directory, capture = self._recorder.greet(self._file_labels)
            self.path = Path(capture).absolute()
            self._probe = _load_probe(probe)
            if failure := self._probe.start(os.fsencode(directory), None):
                raise CaptureError(f"cannot record this process: {failure.decode()}")
            has_started = True
            self._recorder.say("started")
            self._probe.flush()
        except BaseException:
            if has_started:
                self._probe.stop()
            self._recorder.finish()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        self._probe.stop()
        # A child that was forked in the block ends only its own part.
        if os.getpid() != self._pid:
            self._recorder.close()
            self._failure = "a recording has its figures only in the process that began it"
            return
        self._failure = self._recorder.finish()
        if self._failure and kind is None:
            raise CaptureError(self._failure)

    def _capture(self) -> Path:
        if self._failure:
            raise CaptureError(self._failure)
        return self.path

    @functools.cached_property
    def figures(self) -> dict[str, Any]:
        """This process's entry in the JSON report (docs/reference/json.md)."""
        processes: list[dict[str, Any]] = read(self._capture())["processes"]
        return next(each for each in processes if each["attached"])

    @property
    def peak_bytes(self) -> int:
        """The most that was live at once, of what the block allocated."""
        return int(self.figures["peak_bytes"])

    @property
    def live_bytes(self) -> int:
        """What the block allocated and had not freed at its end."""
        return int(self.figures["leaked_bytes"])

    @property
    def allocated_bytes(self) -> int:
        """All that the block asked for, whether it was freed or not."""
        return int(self.figures["allocated_bytes"])

    @property
    def allocations(self) -> int:
        return int(self.figures["allocations"])

    @property
    def peak_rss_bytes(self) -> int:
        """The most that the whole process had resident during the block."""
        return int(self.figures["peak_rss_bytes"] or 0)

    def report(self, *options: str) -> str:
        """The text of `memtally report`, with any of its options, such as "--rows=20"."""
        return ask("report", *options, "--", self._capture())

    def html(self) -> str:
        """The page of `memtally report --html`."""
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            self.report("--html", str(page))
            return page.read_text(encoding="utf-8")

    def check(self, **budgets: Any) -> None:
        """Raises BudgetError if a budget of `memtally check` is broken, as in `check(max_peak="50MiB")`."""
        _budgets.check(self._capture(), budgets)


def record(
    path: str | os.PathLike[str] | None = None, *, sample: str | int | None = None, force: bool = False
) -> Recording:
    """Records all threads of this process during a `with` block.

    Without a `path`, the capture is a temporary file that lasts as long as the Recording. `sample` and
    `force` are the command's `--sample` and `--force`. Raises CaptureError if the process cannot be recorded.
    """
    return Recording(path, sample, force)
