# what: every input has a new length, so oneDNN compiles and keeps a kernel for each.
# finding: growth
# says: ONEDNN_PRIMITIVE_CACHE_CAPACITY
# mend: ONEDNN_PRIMITIVE_CACHE_CAPACITY=8
# mend: LRU_CACHE_CAPACITY=8
# falls: growth
import torch

layer = torch.nn.Conv2d(16, 16, 3)


def transcribe(length):
    with torch.no_grad():
        return float(layer(torch.ones(2, 16, 40, length)).sum())


for length in range(100, 330):
    transcribe(length)
