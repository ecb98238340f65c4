"""The `memtally attach` that records this process. src/collect/attach/attach.hpp has what the two say."""

import contextlib
import os
from collections.abc import Mapping
from subprocess import Popen

from ._command import CaptureError, find_command


class _Descriptor:
    """One that the program may close, as a daemon does. Its number may then stand for another file."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._status = os.fstat(number)

    def is_ours(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.number), self._status)
        except OSError:
            return False


class Recorder:
    """It is no child of this process, unless that adopts all orphans, as a container's first process does."""

    def __init__(self, options: list[str]) -> None:
        command = [find_command(), "attach", str(os.getpid()), "--quiet", *options]
        its_input, to_it = os.pipe()
        from_it, its_output = os.pipe()
        # This process keeps the reading end open too, so that it never gets SIGPIPE.
        self._descriptors = [_Descriptor(each) for each in (to_it, from_it, its_input)]
        self._to_it, self._from_it = to_it, from_it
        self._adopted_pid = 0
        try:
            # It forks and exits at once. In a session of its own, it does not get this process's Ctrl-C.
            Popen(
                command,
                stdin=its_input,
                stdout=its_output,
                stderr=its_output,
                start_new_session=True,
                env={**os.environ, "MEMTALLY_INVITED": "1"},
            ).wait()
        except BaseException:
            self.close()
            raise
        finally:
            os.close(its_output)

    def greet(self, file_labels: Mapping[str, str]) -> tuple[str, str, str]:
        """Returns the paths of the probe, the job's directory and the capture."""
        # So many fit into the pipe even if the command has failed, and never reads them.
        self.say(*(text for pair in list(file_labels.items())[-500:] for text in pair), "")
        _warnings, pid, probe, directory, capture = (self._hear() for _ in range(5))
        with contextlib.suppress(ChildProcessError):
            os.waitpid(int(pid), os.WNOHANG)
            self._adopted_pid = int(pid)
        return probe, directory, capture

    def say(self, *texts: str) -> None:
        rest = b"".join(os.fsencode(text) + b"\0" for text in texts)
        while rest:
            rest = rest[os.write(self._to_it, rest) :]

    def _hear(self) -> str:
        text = b""
        while (byte := os.read(self._from_it, 1)) != b"\0":
            if not byte:
                raise CaptureError(text.decode(errors="replace").strip() or "memtally was killed")
            text += byte
        return os.fsdecode(text)

    def finish(self) -> str | None:
        """Waits for the capture. Returns why it is not whole, or None if it is."""
        said = b""
        try:
            if not all(each.is_ours() for each in self._descriptors):
                return "the program closed memtally's file descriptors, so the recording ended at that point"
            self.say("stopped", "")
            while more := os.read(self._from_it, 4096):
                said += more
        finally:
            self.close()
        if self._adopted_pid:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._adopted_pid, 0)
        if b"finished\0" in said:
            return None
        return said.decode(errors="replace").strip() or "memtally was killed, so the capture may be cut short"

    def close(self) -> None:
        for each in self._descriptors:
            if each.is_ours():
                os.close(each.number)
