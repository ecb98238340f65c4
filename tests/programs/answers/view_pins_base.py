# what: no gradient exists. A 1.5 KB view, already detached, pins each 768 KiB tensor. The cure is a copy of
#       the view.
# expect: growth embed 110..155
# says: clone
# never-says: \.detach\(\)
# mend: .detach() => .clone()
# falls: requested_growth
import time

import torch

cache = []


def embed():
    return torch.ones(1, 512, 384)[0, 0].detach()


with torch.inference_mode():
    for _ in range(200):
        cache.append(embed())
        time.sleep(0.04)
