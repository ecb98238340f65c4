"""The types of `memtally report --json`. docs/reports.md explains each field; later releases may add some."""

from typing import TypedDict


class Rss(TypedDict):
    total: int
    heap_live: int
    heap_free: int
    anonymous_maps: int
    mapped_files: int
    code: int
    stacks: int
    shared: int
    profiler: int
    inherited: int
    untracked: int


class Buffer(TypedDict):
    bytes: int
    count: int
    dtype: str | None
    shape: list[int] | None
    name: str | None
    op: str | None
    site: str | None
    device: str | None


class Growth(TypedDict):
    bytes: int
    bytes_per_second: float
    bytes_per_step: float | None
    stack: list[str]


class Device(TypedDict):
    name: str
    api: str
    counters: dict[str, int]


class CounterValue(TypedDict):
    category: str
    name: str
    value: float


class Process(TypedDict):
    pid: int
    parent_pid: int
    command: list[str]
    exit_status: int | None
    ending: str
    oom_killed: bool
    not_recorded: str | None
    allocations: int
    allocated_bytes: int
    peak_bytes: int
    leaked_bytes: int
    peak_rss_bytes: int
    rss: Rss
    buffers: list[Buffer]
    growth: list[Growth]
    devices: list[Device]
    counters: list[CounterValue]


class Report(TypedDict):
    format: int
    complete: bool
    estimated: bool
    warnings: list[str]
    peak_pss_bytes: int
    processes: list[Process]
