"""Loads many small arrays, keeps one in ten, and then makes one large array.

docs/guides/rss-above-tensors.md explains why its RSS is far above the size of its arrays.
"""

import numpy as np


def load_clips():
    return [np.ones(24_000, dtype=np.float32) for _ in range(1000)]


def main():
    clips = load_clips()[9::10]
    features = np.ones((len(clips), 256_000), dtype=np.float32)
    print("deviation:", sum(row.std() for row in features))


main()
