"""A few steps of SAXPY through PyOpenCL."""

import numpy as np
import pyopencl as cl

SOURCE = (
    "kernel void saxpy(global float *y, global float *x) { y[get_global_id(0)] += 2 * x[get_global_id(0)]; }"
)


def upload(queue: cl.CommandQueue, values: np.ndarray) -> cl.Buffer:
    buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, values.nbytes)
    cl.enqueue_copy(queue, buffer, values)
    return buffer


def main() -> None:
    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    saxpy = cl.Kernel(cl.Program(queue.context, SOURCE).build(), "saxpy")
    values = np.ones(1 << 18, np.float32)
    y = upload(queue, values)
    for _ in range(5):
        x = upload(queue, values)
        saxpy(queue, values.shape, None, y, x).wait()
    cl.enqueue_copy(queue, values, y)
    print(values[0])


main()
