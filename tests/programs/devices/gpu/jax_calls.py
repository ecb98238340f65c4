"""jax_calls.py [profile]: multiplies on the GPU. Prints the most that JAX's pool held, or with its
profiler on, the number of events that the profiler gives the GPU."""

import sys
import tempfile
from pathlib import Path

import jax


def multiply():
    matrix = jax.numpy.ones((2048, 2048))
    (matrix @ matrix).block_until_ready()


multiply()
if "profile" in sys.argv:
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            multiply()
        [path] = Path(folder).rglob("*.xplane.pb")
        planes = jax.profiler.ProfileData.from_file(str(path)).planes
        print(sum(len(list(line.events)) for plane in planes if "GPU" in plane.name for line in plane.lines))
else:
    print(jax.devices()[0].memory_stats()["peak_pool_bytes"])
