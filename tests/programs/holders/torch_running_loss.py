# what: held by total, a local of main(): one scalar whose graph saves 40 activations of 1 MiB.
# holder: total 38..44
import time

import torch


def main():
    weight, total = torch.ones(1, requires_grad=True), 0
    for _ in range(40):
        total += (weight * torch.ones(1 << 18)).sum()
    time.sleep(1)


main()
