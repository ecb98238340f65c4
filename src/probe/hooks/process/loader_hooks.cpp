// dlmopen. The modules of another namespace get a libc of their own, which no preloaded library comes before.
#include <dlfcn.h>

#include "probe/runtime/emit.hpp"
#include "probe/runtime/next.hpp"
#include "wire/notice.hpp"

namespace memtally::probe {
namespace {

[[gnu::noinline]] void report_namespace() {
  send(wire::HeapGap{"it loaded a library with dlmopen, into a namespace that has its own malloc"});
}

}  // namespace

/// This must end in a jump: the loader finds RUNPATH and $ORIGIN by its return address.
MEMTALLY_HOOK void* dlmopen(Lmid_t space, const char* file, int mode) noexcept {
  if (space != LM_ID_BASE) report_namespace();
  return next().dlmopen(space, file, mode);
}

}  // namespace memtally::probe
