// Reports the blocks of arena.h's allocator as a named heap. A real adapter is such a file in a folder of its
// own under src/probe/adapters/, and needs no change anywhere else.
#include "probe/runtime/adapter.hpp"
#include "probe/runtime/named_heap.hpp"

namespace memtally::probe::arena {
namespace {

constinit NamedHeap heap("arena");
void* (*real_alloc)(size_t bytes);
void (*real_free)(void* block);

void* alloc_hook(size_t bytes) {
  void* block = real_alloc(bytes);
  block ? heap.record_alloc(block, bytes) : heap.record_failure(bytes);
  return block;
}

void free_hook(void* block) {
  heap.record_free(block);
  real_free(block);
}

constexpr imports::Hook kHooks[] = {imports::Hook::of<real_alloc, alloc_hook>("arena_alloc"),
                                    imports::Hook::of<real_free, free_hook>("arena_free")};
constinit imports::Interception calls(kHooks);
MEMTALLY_ADAPTER kAdapter = Adapter::of<calls>();

}  // namespace
}  // namespace memtally::probe::arena
