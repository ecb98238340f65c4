# what: a service leaks 200 MiB under load. Then the load stops, and it idles for as long again before it is
#       ended.
# expect: growth handle 160..210
import hashlib
import time

cache = {}


def handle(number):
    cache[number] = b"x" * (1 << 20)
    for _ in range(8):
        hashlib.md5(cache[number]).digest()


start = time.monotonic()
for number in range(200):
    handle(number)
time.sleep(time.monotonic() - start)
