# what: held by results, a local of a forked worker. What it has inherited is not its own.
# holder: results 38..44
# holder: table 0..1
# unheld: lost 0..1
import multiprocessing
import time

table = [bytes(1 << 20) for _ in range(8)]


def work():
    results = [bytearray(b"x") * (1 << 20) for _ in range(40)]
    time.sleep(1)
    return results


worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
worker.join()
