"""Scores batches on three Dask workers. One of them keeps every result in a cache.

docs/guides/clusters.md finds that worker.
"""

import numpy as np
from distributed import Client, LocalCluster, get_worker


def score(seed: int) -> float:
    result = np.tanh(np.random.default_rng(seed).random((256, 256)))
    worker = get_worker()
    if worker.name == 1:
        vars(worker).setdefault("cache", []).append(result)
    return float(result.mean())


if __name__ == "__main__":
    cluster = LocalCluster(n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        for batch in range(200):
            client.gather([client.submit(score, 3 * batch + name, workers=[name]) for name in range(3)])
