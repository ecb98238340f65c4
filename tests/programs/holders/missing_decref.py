# what: held by nothing. 40 bytearrays of 1 MiB have a reference count that nothing owns, as after a missing
#       Py_DECREF.
# unheld: refcount 38..44
import ctypes
import time


def leak():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytearray(1 << 20)))


for _ in range(40):
    leak()
time.sleep(1)
