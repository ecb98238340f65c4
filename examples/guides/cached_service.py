"""Serves requests through a cache that never evicts. With --bounded the cache keeps eight entries.

docs/guides/growing-memory.md finds the growth.
"""

import functools
import sys
import time

import memtally
import numpy as np


@functools.lru_cache(maxsize=8 if "--bounded" in sys.argv else None)
def embed(request):
    return np.full((128, 512), request, dtype=np.float32)


def serve():
    for request in range(300):
        embed(request).sum()
        memtally.step()
        time.sleep(0.004)  # Until the next request.
    embed.cache_clear()


serve()
