"""Averages a data set of 320 MiB, which it loads whole. With --stream it holds one shard at a time.

docs/guides/killed-job.md runs it under a memory limit.
"""

import sys

import numpy as np

SHARDS = 40


def load_shard(index):
    return np.full((2048, 1024), index, dtype=np.float32)


def main():
    shards = map(load_shard, range(SHARDS))
    if "--stream" not in sys.argv:
        shards = list(shards)
    print("mean:", sum(shard.mean() for shard in shards) / SHARDS)


main()
