"""Marks phases and steps, and keeps a counter. docs/guides/python.md shows it."""

import memtally

samples = memtally.Counter("samples", units="rows")


@memtally.scope("load")
def load():
    return bytearray(10_000_000)


for _ in range(3):
    with memtally.scope("epoch"):
        data = load()
    samples.add(32)
    memtally.step()
