"""Records one block of a program that memtally did not start."""

import memtally
import numpy as np

data = np.ones((2000, 2000))

with memtally.record("block.db") as recording:
    centred = data - data.mean(axis=0)
    spread = np.sqrt((centred**2).mean(axis=0))

print(f"peak {recording.peak_bytes >> 20} MiB, still live {recording.live_bytes >> 20} MiB")
