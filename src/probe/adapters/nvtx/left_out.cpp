// Takes the adapter's place in a build without NVTX's headers, so that the report can say what is missing.
#include "probe/runtime/emit.hpp"
#include "wire/notice.hpp"

MEMTALLY_HOOK int InitializeInjectionNvtx2(void*) {
  memtally::probe::send(memtally::wire::Notice{
      "NVTX ranges are not recorded: memtally was built without NVTX's headers. Set CUDA_HOME and rebuild."});
  return 0;
}
