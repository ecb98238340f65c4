"""How much memory this process holds, by the kernel's count."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Snapshot:
    """Subtract an earlier snapshot to get the change in each field."""

    rss_bytes: int = 0
    """Resident now."""
    vm_bytes: int = 0
    """Address space now."""
    peak_rss_bytes: int = 0
    """The most that has been resident since the last exec."""

    def __sub__(self, earlier: "Snapshot") -> "Snapshot":
        return Snapshot(
            self.rss_bytes - earlier.rss_bytes,
            self.vm_bytes - earlier.vm_bytes,
            self.peak_rss_bytes - earlier.peak_rss_bytes,
        )


def snapshot() -> Snapshot:
    """Works with or without `memtally run`."""
    status = dict(line.split(b":", 1) for line in Path("/proc/self/status").read_bytes().split(b"\n") if line)
    return Snapshot(*(int(status[key].split()[0]) * 1024 for key in (b"VmRSS", b"VmSize", b"VmHWM")))
