# what: each request runs in a greenlet of its own, and keeps 16 KiB. All of it is one stack, with no
#       invented frame.
# expect: growth handle 95..130
# never-frame: ^0x
import random

import gevent
import gevent.pool

kept = []


def handle(number):
    gevent.sleep(random.random() * 0.2)
    kept.append(b"s" * (16384 + number % 2))


pool = gevent.pool.Pool(200)
for number in range(8000):
    pool.spawn(handle, number)
pool.join()
