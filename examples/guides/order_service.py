"""A service with a leak. It handles an order every millisecond, for a minute at most."""

import ctypes
import time

# Where kernel.yama.ptrace_scope is 1, this lets its user attach without sudo: PR_SET_PTRACER, to any.
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))

catalogue = [bytes(1000) * 2 for _ in range(30_000)]
receipts = {}


def handle(order):
    page = b"".join(catalogue[:20])
    receipts[order] = page[:8000]


for order in range(60_000):
    handle(order)
    time.sleep(0.001)
