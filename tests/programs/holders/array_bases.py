# what: rows holds 20 arrays of 1 MiB through their views, and table holds as many through an array of
#       objects.
# holder: rows 20..21
# holder: table 20..21
import time

import numpy as np

rows = [np.ones((128, 1024))[5] for _ in range(20)]
table = np.empty(20, object)
for i in range(20):
    table[i] = np.ones(1 << 17)
time.sleep(1)
