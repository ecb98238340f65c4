# what: forked workers only read their parent's records. But each read writes a reference count, so each
#       copies about 110 MiB of pages. The job's total more than doubles while no process's RSS moves.
# finding: copy-on-write
# says: load_records
import multiprocessing
import time


def load_records():
    return [{"path": f"images/{i:032d}.jpg", "label": i + 1000} for i in range(600_000)]


def epoch():
    for number, record in enumerate(records):
        len(record["path"]) + record["label"]
        if number % 4000 == 0:
            time.sleep(0.025)


records = load_records()
workers = [multiprocessing.get_context("fork").Process(target=epoch) for _ in range(3)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
