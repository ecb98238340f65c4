# what: the job keeps one mapping for each shard, and dies of "Cannot allocate memory" at the kernel's limit
#       on their number (65,530 by default), with 81 MiB resident. Bytes are not short: smaller shards would
#       not help.
# finding: failed-request
# says: max_map_count
# never-says: left no room|hold less at once
import subprocess
import sys
import tempfile
from pathlib import Path


def open_shard(path):
    with pa.memory_map(path) as source:
        return source.read_buffer()


def load_dataset(path):
    count = int(Path("/proc/sys/vm/max_map_count").read_text()) + 1000
    return [open_shard(path) for _ in range(count)]


if sys.argv[1:]:
    import pyarrow as pa

    load_dataset(sys.argv[1])
else:
    with tempfile.NamedTemporaryFile() as shard:
        shard.write(b"\1" * 4096)
        shard.flush()
        assert subprocess.run([sys.executable, __file__, shard.name]).returncode != 0
