"""Does nothing but make and drop objects that Python's own allocator serves."""


class Point:
    __slots__ = ()


def main():
    for number in range(10_000_000):
        Point(), str(number), number + 1000


main()
