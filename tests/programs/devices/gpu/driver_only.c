// Uses CUDA without its runtime.
#include <cuda.h>
#include <stdio.h>

int main(void) {
  CUcontext context;
  CUdeviceptr block;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuMemAlloc(&block, 1 << 20))
    return 1;
  puts("done");
  return 3;
}
