# what: the buffer is allocated once, and its pages become resident step by step: 190 MiB of its 760 MiB.
# expect: growth make_buffer 140..200
# says: first written
# mend: transitions[step] => transitions[step % 1000]
# falls: peak_rss
import time

import numpy as np


def make_buffer():
    return np.zeros((100_000, 1000))


transitions = make_buffer()
for step in range(25_000):
    transitions[step] = step
    if step % 100 == 0:
        time.sleep(0.012)
