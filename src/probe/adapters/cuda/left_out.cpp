// Takes the injection's place in a build without CUPTI's headers, so that the report can say what is missing.
#include "probe/runtime/emit.hpp"
#include "wire/device_events.hpp"

MEMTALLY_HOOK int InitializeInjection() {
  using memtally::wire::DeviceApiState;
  memtally::probe::send(
      DeviceApiState{memtally::wire::DeviceApi::cuda, DeviceApiState::State::failed,
                     "memtally was built without the CUDA toolkit: set CUDA_HOME and rebuild"});
  return 1;
}
