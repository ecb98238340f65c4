# what: imap() does not wait for its reader. The workers outrun write(), so about 200 MiB of results queue
#       up in the parent, and are then drained.
#       The pool's own thread unpickles them, with no frame of the user's, while convert(), which started
#       it, is busy elsewhere.
# expect: peak convert 100..500
# says: convert
import hashlib
import multiprocessing
import time


def encode(number):
    time.sleep(0.002)
    return bytes([number % 251]) * (1 << 20)


def write(shard):
    hashlib.md5(shard).digest()
    time.sleep(0.012)


def convert():
    with multiprocessing.Pool(2) as pool:
        for shard in pool.imap(encode, range(300)):
            write(shard)


if __name__ == "__main__":
    convert()
