// Stands in for a framework's library, under whatever name a test gives it. Python calls it with ctypes.
#include "simulated_driver.hpp"

extern "C" void take_mib(size_t mib) {
  static SimulatedDriver gpu;
  static CUdeviceptr address = 0;
  ++address;
  gpu.call(DRIVER(cuMemAlloc_v2, &address, mib << 20));
}
