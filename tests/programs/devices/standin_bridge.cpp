// Tells the double of CUPTI of the blocks of the stand-in runtime, as a real driver would tell CUPTI.
#include "simulated_driver.hpp"

extern "C" void tell_cupti(int device, CUdeviceptr address, size_t bytes) {
  static SimulatedDriver gpu;
  gpu.device = device;
  if (bytes == 0) {
    gpu.call(DRIVER(cuMemFree_v2, address));
  } else {
    gpu.call(DRIVER(cuMemAlloc_v2, &address, bytes));
  }
}
