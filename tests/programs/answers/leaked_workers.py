# what: trial() starts a simulator process and never ends it. No process grows, but 30 pile up, with 16 MiB
#       each. The job's PSS climbs steadily to 542 MiB; 26 when each is ended.
# expect: growth trial 380..580
# finding: growth
# mend: time.sleep(0.005) => action < 19 or (worker.kill(), worker.join())
# falls: peak_pss
import multiprocessing
import time


def simulate(pipe):
    world = b"w" * (16 << 20)
    while True:
        pipe.send(world[pipe.recv()])


def open_simulator():
    ours, theirs = multiprocessing.Pipe()
    worker = multiprocessing.Process(target=simulate, args=(theirs,), daemon=True)
    worker.start()
    return worker, ours


def trial():
    worker, pipe = open_simulator()
    for action in range(20):
        pipe.send(action)
        pipe.recv()
        time.sleep(0.005)


if __name__ == "__main__":
    for _ in range(30):
        trial()
