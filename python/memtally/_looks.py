"""Looks at what holds the process's memory."""

from ._native import RECORDED, library


def look() -> None:
    """Under `memtally run --holders`, finds which variables hold the memory now, for the report to show.

    It returns once the process has been copied. The analysis goes on beside the program.
    """
    if RECORDED:
        library.look()
