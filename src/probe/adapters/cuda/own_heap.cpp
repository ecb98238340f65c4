// CUPTI allocates on the program's threads, inside the driver's calls, and on a thread of its own. No scope
// of ours is open there, so its imports are rebound. That costs other allocations nothing. It has a private
// copy of the C++ library, whose operator new also comes through these.
#include "probe/adapters/cuda/own_heap.hpp"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <utility>

#include "probe/adapters/cuda/injection.hpp"
#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::cuda {
namespace {

constexpr std::array kCuptiAllocators = {"malloc",         "calloc", "realloc", "aligned_alloc",
                                         "posix_memalign", "strdup", "mmap",    "mmap64"};

/// Every parameter and result is an integer or a pointer, and mmap has the most.
using AllocatorFunction = uintptr_t(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);
constinit std::array<AllocatorFunction*, kCuptiAllocators.size()> real_allocators{};

template <size_t kIndex>
uintptr_t allocate_for_cupti(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f) {
  if (has_handed_over()) return real_allocators[kIndex](a, b, c, d, e, f);
  const ScopedIgnoreAllocations ignored;
  return real_allocators[kIndex](a, b, c, d, e, f);
}

}  // namespace

void ignore_cupti_allocations() {
  static constexpr auto kHooks = []<size_t... kIndices>(std::index_sequence<kIndices...>) {
    return std::array{&allocate_for_cupti<kIndices>...};
  }
  (std::make_index_sequence<kCuptiAllocators.size()>());

  const imports::LoadedModule library(reinterpret_cast<const void*>(cupti.cuptiGetVersion));
  library.for_each_import([&](const imports::LoadedModule::Import& import) {
    for (size_t index = 0; index < kCuptiAllocators.size(); ++index) {
      if (std::strcmp(import.symbol, kCuptiAllocators[index]) != 0) continue;
      // A lazy slot that has not been used yet points back into the library.
      void* const real = library.contains(*import.slot) ? dlsym(RTLD_DEFAULT, import.symbol) : *import.slot;
      if (!real) return;
      real_allocators[index] = reinterpret_cast<AllocatorFunction*>(real);
      library.rebind(import.slot, reinterpret_cast<void*>(kHooks[index]));
    }
  });
}

}  // namespace memtally::probe::cuda
