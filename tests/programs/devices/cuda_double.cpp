// As much of libcuda as memtally calls.
#include <cuda.h>

#include <cstdio>

CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::snprintf(name, room, "Simulated GPU");
  return CUDA_SUCCESS;
}
