# what: summarise() needs 400 MiB for a moment and keeps nothing. enrich() then keeps 450 MiB, which Polars'
#       private allocator serves from the mappings that summarise() opened.
# expect: growth * 330..520
# expect: growth summarise 0..20
# expect: resident summarise 0..20
# expect: leaked summarise 0..20
# says: enrich|Polars
import time

import polars as pl


def summarise():
    return sum(s.len() for s in [pl.int_range(393216, eager=True) for _ in range(133)])


def enrich(frame):
    return frame.select(pl.col("x") * 2.0)


summarise()
time.sleep(1.5)
frame = pl.select(x=pl.int_range(393216).cast(pl.Float64))
kept = []
for _ in range(150):
    kept.append(enrich(frame))
    time.sleep(0.03)
