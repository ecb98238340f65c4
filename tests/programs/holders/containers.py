# what: each of the standard containers holds 4 MiB, and a bounded deque has let go of as much again.
# holder: queue 4..4.5
# holder: unique 4..4.5
# holder: ordered 4..4.5
# holder: slotted 4..4.5
# holder: paused 4..4.5
# holder: bound 4..4.5
# holder: per_thread 4..4.5
# holder: remembered 4..4.5
# holder: in_thread 4..4.5
# unheld: cycle 0..0.1
# unheld: refcount 0..0.1
# unheld: lost 0..0.1
import collections
import functools
import threading
import time


def chunk(i=0):
    return bytes([i]) * (1 << 16)


class Slotted:
    __slots__ = ("data",)


def produce():
    kept = [chunk() for _ in range(64)]
    yield from kept


def wait(in_thread):
    time.sleep(60)


@functools.cache
def remembered(i):
    return chunk(i)


queue = collections.deque((chunk() for _ in range(128)), maxlen=64)
unique = {chunk(i) for i in range(64)}
ordered = collections.OrderedDict((i, chunk()) for i in range(64))
slotted = Slotted()
slotted.data = chunk() * 64
paused = produce()
next(paused)
bound = functools.partial(print, chunk() * 64)
per_thread = threading.local()
per_thread.data = chunk() * 64
for i in range(64):
    remembered(i)
threading.Thread(target=lambda: wait(chunk() * 64), daemon=True).start()
time.sleep(1)
