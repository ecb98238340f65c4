# what: each read asks for 4 KiB, and its result is then shrunk to 400 bytes. Those are kept: 62 MiB, once.
# expect: peak receive 58..68
import os

with open("message", "wb") as file:
    file.write(b"m" * 400)
source = os.open("message", os.O_RDONLY)


def receive():
    return os.pread(source, 4096, 0)


messages = [receive() for _ in range(150_000)]
