# what: publish() fills and closes a segment for each frame, and never unlinks it. 300 MiB piles up in
#       /dev/shm, which counts against a container's limit, while RSS stays flat.
# expect: growth publish 220..310
# says: /dev/shm
# mend: segment.close() => segment.close(), segment.unlink()
# mend: in segments: => in []:
# falls: growth
import time
from multiprocessing.shared_memory import SharedMemory

FRAME = b"f" * (2 << 20)


def publish():
    segment = SharedMemory(create=True, size=len(FRAME))
    segment.buf[:] = FRAME
    segment.close()
    return segment


segments = []
for _ in range(150):
    segments.append(publish())
    time.sleep(0.02)
for segment in segments:
    segment.unlink()
