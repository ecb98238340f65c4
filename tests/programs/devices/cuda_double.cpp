// As much of libcuda as memtally calls. Device 0 is a whole GPU, and device 1 is a partition of another.
#include <cuda.h>

#include <cstdio>

// CUDA 13's header gives the first name to the second function. The library has both.
#undef cuDeviceGetUuid

extern "C" {

CUresult cuDeviceGetName(char* name, int room, CUdevice /*device*/) {
  std::snprintf(name, room, "Simulated GPU");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  for (int index = 0; index < 16; ++index) uuid->bytes[index] = static_cast<char>(0x11 * index + device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) { return cuDeviceGetUuid(uuid, 2 * device); }
}
