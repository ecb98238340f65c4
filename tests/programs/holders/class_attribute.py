# what: held by the class attribute Job.seen, a list of 40 Job objects of 1 MiB each. Decoy: the global
#       WeakSet named watched refers to them all and holds none.
# holder: seen 38..44
# holder: watched 0..1
import time
import weakref

watched = weakref.WeakSet()


class Job:
    seen = []

    def __init__(self):
        self.payload = bytearray(1 << 20)
        self.seen.append(self)
        watched.add(self)


for _ in range(40):
    Job()
time.sleep(1)
