# what: sample() never closes its datasets, and each keeps a chunk of 1 MB in its cache.
# expect: growth sample 130..260
import time

import h5py
import numpy as np

with h5py.File("shards.h5", "w") as file:
    for number in range(150):
        file.create_dataset(str(number), data=np.ones(125_000), chunks=(125_000,), compression="lzf")
shards = h5py.File("shards.h5")
datasets = []


def sample(number):
    datasets.append(shards[str(number)])
    return datasets[-1][7]


for number in range(150):
    sample(number)
    time.sleep(0.02)
