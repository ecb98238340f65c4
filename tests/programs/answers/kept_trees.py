# what: index_scan() keeps a search tree for each scan. Their nodes are C++ vectors: about 245 MiB in all.
#       No slice is involved. Under conda, NumPy is the first to load libstdc++, by a path that runs through
#       its own folder.
# expect: growth index_scan 200..290
# finding: growth
# never-says: slice|\.copy\(\)|these arrays
import time

import numpy as np
from scipy.spatial import cKDTree

points = np.random.default_rng(0).random((16_000, 2))
trees = []


def index_scan():
    trees.append(cKDTree(points, leafsize=1))


for _ in range(105):
    index_scan()
    time.sleep(0.025)
