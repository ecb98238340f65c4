# what: it keeps a view of each array under another dtype. That is no slice, and a copy would save nothing.
# finding: growth
# never-says: slice
import time

import numpy as np

frames = []
for _ in range(100):
    frames.append(np.ones(1 << 20, np.uint8).view(np.float64))
    time.sleep(0.015)
