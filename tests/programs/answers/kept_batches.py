# what: evaluate() keeps every batch that a DataLoader worker sends. Each is a 1 MiB shared mapping: 300
#       MiB.
# expect: growth evaluate 220..320
import time

import torch
from torch.utils.data import DataLoader, Dataset


class Noise(Dataset):
    def __len__(self):
        return 1200

    def __getitem__(self, index):
        return torch.full((65536,), float(index))


def evaluate():
    seen = []
    for batch in DataLoader(Noise(), batch_size=4, num_workers=1):
        batch.sum()
        seen.append(batch)
        time.sleep(0.02)


torch.set_num_threads(1)
evaluate()
