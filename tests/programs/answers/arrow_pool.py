# what: warm_up() opens Arrow's allocator with three numbers. enrich() keeps 300 MiB carved from the same
#       mapping.
# expect: growth enrich 240..330
# expect: resident enrich 270..330
# expect: resident warm_up 0..20
# expect: leaked warm_up 0..20
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

source = pa.array(np.ones(262144))


def warm_up():
    return pa.array([1, 2, 3])


def enrich(column):
    return pc.multiply(column, 2.0)


tiny = warm_up()
kept = []
for _ in range(150):
    kept.append(enrich(source))
    time.sleep(0.025)
