// Takes the injection's place in a build without CUPTI's headers, so that the report can say what is missing.
#include "probe/adapters/cuda/handover.hpp"
#include "probe/runtime/emit.hpp"
#include "wire/device_events.hpp"

void memtally::probe::cuda::consider(const imports::LoadedModule& /*module*/) {}
void memtally::probe::cuda::apply(const imports::LoadedModule& /*module*/) {}

MEMTALLY_HOOK int InitializeInjection() {
  using memtally::wire::DeviceApiState;
  memtally::probe::send(
      DeviceApiState{memtally::wire::DeviceApi::cuda, DeviceApiState::State::failed,
                     "memtally was built without the CUDA toolkit: set CUDA_HOME and rebuild"});
  return 1;
}
