# what: held by the global list errors -> 40 exceptions -> traceback -> frame of work() -> its local scratch
#       (1 MiB each).
# holder: errors 38..44
import time

errors = []


def work(i):
    scratch = bytearray(1 << 20)
    raise ValueError(i)


def attempt(i):
    try:
        work(i)
    except ValueError as error:
        errors.append(error)


for i in range(40):
    attempt(i)
time.sleep(1)
