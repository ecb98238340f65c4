"""The functions of native.cpp. Each does nothing unless the process is being recorded."""

from ctypes import PyDLL, c_bool, c_char_p, c_int64, c_uint64, c_void_p
from pathlib import Path

# PyDLL keeps the GIL: these calls are shorter than handing it over would be.
library = PyDLL(str(Path(__file__).with_name("libmemtally_python.so")))
library.begin_scope.argtypes = [c_char_p, c_uint64]
library.end_scope.argtypes = [c_uint64]
library.change_counter.argtypes = [c_char_p, c_char_p, c_char_p, c_char_p, c_bool, c_int64]

# True while the process is being recorded, which can begin and end at any time.
RECORDED = c_void_p.in_dll(library, "memtally_python_probe_entry")


def is_recorded() -> bool:
    """Whether this process is being recorded, by `memtally run`, `memtally attach` or `record`."""
    return bool(RECORDED)


def encode(what: str, text: str) -> bytes:
    """Checks a text in the same way whether or not the process is being recorded."""
    if not isinstance(text, str):
        raise TypeError(f"{what} must be a str, not {type(text).__name__}")
    if not text or "\0" in text:
        raise ValueError(f"{what} must not be empty or contain a NUL, but is {text!r}")
    return text.encode(errors="backslashreplace")
