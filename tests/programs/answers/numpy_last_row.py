# what: final_state() keeps the last row of each simulation, and that view holds all of it: 230 MiB.
# expect: growth final_state 180..240
# says: \.copy\(\)
# mend: [-1] => [-1].copy()
# falls: peak_rss
import time

import numpy as np


def final_state():
    return np.cumsum(np.ones((2000, 100)), axis=0)[-1]


states = []
for _ in range(150):
    states.append(final_state())
    time.sleep(0.015)
