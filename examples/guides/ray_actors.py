"""Passes batches through three Ray actors, of which the scorer keeps every result.

docs/guides/clusters.md finds that actor.
"""

import numpy as np
import ray


@ray.remote
class Loader:
    def load(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).random((256, 256))


@ray.remote
class Scorer:
    def __init__(self) -> None:
        self.history: list[np.ndarray] = []

    def score(self, batch: np.ndarray) -> float:
        self.history.append(np.tanh(batch))
        return float(self.history[-1].mean())


@ray.remote
class Writer:
    def write(self, score: float) -> str:
        return f"{score:.3f}"


ray.init(address="local", num_cpus=1, include_dashboard=False, object_store_memory=100 << 20)
loader, scorer, writer = Loader.remote(), Scorer.remote(), Writer.remote()
for seed in range(400):
    ray.get(writer.write.remote(scorer.score.remote(loader.load.remote(seed))))
ray.shutdown()
