// Takes the layer's place in a build without OpenCL's headers, so that the report can say what is missing.
#include "probe/runtime/emit.hpp"
#include "wire/device_events.hpp"

MEMTALLY_HOOK int clGetLayerInfo(unsigned, size_t, void*, size_t*) {
  using memtally::wire::DeviceApiState;
  memtally::probe::send(
      DeviceApiState{memtally::wire::DeviceApi::opencl, DeviceApiState::State::failed,
                     "memtally was built without OpenCL's headers: install them and rebuild"});
  return -1;
}

// A loader looks for all of its entry points before it calls any.
MEMTALLY_HOOK int clInitLayer() { return -1; }
MEMTALLY_HOOK int clInitLayerWithProperties() { return -1; }
