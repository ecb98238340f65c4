// What every heap hook does around the real call.
//
// Each has a fast path, which only forwards, and a slow path, which records. No state is held across the real
// call, so it may throw, run a new_handler or be interrupted by a signal handler that allocates.
#pragma once

#include "probe/hooks/heap/sampler.hpp"
#include "probe/hooks/heap/watched_blocks.hpp"
#include "probe/runtime/next.hpp"

namespace memtally::probe {

/// Only sampled blocks need their release recorded. Also set in a process that is not recorded at all.
extern constinit std::atomic<bool> releases_are_filtered [[gnu::visibility("hidden")]];

/// A product that overflows is a request that no allocator can meet.
inline size_t array_bytes(size_t count, size_t size) {
  size_t bytes = 0;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

/// A reused block still has its last owner's pointers, and a look would take them for the new one's. So while
/// looks are taken, what is new in a block is zeroed if that is little. Call this before the program has
/// written to it.
void erase_old_contents(void* block, size_t kept_bytes, size_t bytes);

/// A null `block` is a failure.
void record_allocation(void* block, size_t bytes, const unwind::Registers& caller);
void record_release(void* block);
/// record_release and the next free, with a shorter way for the usual case of exact recording.
void free_recorded(void* block);
void* resize_recorded(void* block, size_t bytes);

/// The two halves of record_resize. The first returns null unless the collector may know the block.
const ThreadState* begin_resize(void* block, size_t bytes);
void end_resize(const ThreadState* thread, void* block, void* moved, size_t bytes,
                const unwind::Registers& caller);

/// `resize` makes the real call, and returns what realloc would.
[[gnu::always_inline]] inline void* record_resize(void* block, size_t bytes, const unwind::Registers& caller,
                                                  auto resize) {
  const ThreadState* thread = begin_resize(block, bytes);
  void* moved = resize();
  end_resize(thread, block, moved, bytes, caller);
  return moved;
}

template <class Allocate>
[[gnu::noinline]] void* allocate_recorded(size_t bytes, Allocate allocate) {
  void* block = allocate(next());
  if (connection.takes_looks) [[unlikely]]
    erase_old_contents(block, 0, bytes);
  record_allocation(block, bytes, unwind::caller());
  return block;
}

/// `allocate` takes the NextFunctions and returns the block. Call this last in a hook, so that it becomes a
/// jump and the slow path's caller is the program.
template <class Allocate>
[[gnu::always_inline]] inline void* allocate_block(size_t bytes, Allocate allocate) {
  return skip_block(bytes) ? allocate(resolved_next) : allocate_recorded(bytes, allocate);
}

[[gnu::always_inline]] inline bool skip_release(const void* block) {
  // The hints favour sampling, since a taken branch matters less beside the cost of exact recording.
  return __builtin_expect(releases_are_filtered.load(std::memory_order_relaxed), true) &&
         __builtin_expect(!watched_blocks.may_contain(block), true);
}

}  // namespace memtally::probe
