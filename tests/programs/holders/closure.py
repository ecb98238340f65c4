# what: held by callbacks, a local of main() -> 40 functions -> closure cell table (1 MiB each).
# holder: callbacks 38..44
import time


def make(i):
    table = bytearray(1 << 20)
    return lambda: table[i]


def main():
    callbacks = [make(i) for i in range(40)]
    time.sleep(1)


main()
