# what: held by nothing. 40 pairs of Node objects hold each other, with 1 MiB a pair, and wait for gc, which
#       is off.
# unheld: cycle 38..44
import gc
import time

gc.disable()


class Node:
    pass


def pair():
    a, b = Node(), Node()
    a.other, b.other, a.payload = b, a, bytearray(1 << 20)


for _ in range(40):
    pair()
time.sleep(1)
