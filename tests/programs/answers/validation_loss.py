# what: validate() adds up losses that still have their graphs, since it runs with gradients: about 3 MiB a
#       batch.
# expect: growth validate 200..500
# says: \.detach\(\)
# never-says: clone
# mend: .mean() => .mean().detach()
# falls: peak_rss
import time

import torch

layers = [torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.GELU()) for _ in range(3)]
model = torch.nn.Sequential(*layers)


def validate():
    total = 0
    for _ in range(100):
        total += model(torch.ones(256, 512)).square().mean()
        time.sleep(0.02)
    return float(total.detach())


validate()
