# what: a caught exception in a local makes a cycle with its frame, so each 8 MiB array waits for the cycle
#       collector. Memory is a sawtooth of hundreds of MiB where 8 is needed.
# finding: reference-cycles
# says: step
# mend: 1.0, error => 1.0, str(error)
# falls: peak_rss
import time

import numpy as np


def step(options):
    activations = np.ones((1024, 1024))
    try:
        scale = options["scale"]
    except KeyError as error:
        scale, why = 1.0, error  # noqa: F841
    return float(activations[0, 0]) * scale


for _ in range(600):
    step({})
    time.sleep(0.004)
