// Keeps the probe's deeper work off stacks that may be too small for it.
//
// A hook's fast path takes little more stack than the function that it stands for. Walking a new stack takes
// a few KiB, which a fiber, an alternate signal stack or a nearly full thread may not have. So that work runs
// in place only on the thread's own stack, with room known to be below it. Elsewhere it moves to a stack of
// the probe's. Signals are blocked meanwhile, or a garbage collector's handler would find itself on a strange
// stack.
#pragma once

#include <cstdint>

#include "probe/runtime/thread_state.hpp"

namespace memtally::probe {

[[gnu::always_inline]] inline bool has_stack_room() {
  const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return here - local.stack.roomy_from < local.stack.roomy_bytes;
}

/// The slow path of with_stack_room.
void call_with_room(void (*function)(void*), void* argument);

/// Calls `work`, which must keep its own large variables out of the caller's frame.
template <class Work>
[[gnu::always_inline]] inline void with_stack_room(Work work) {
  if (has_stack_room()) [[likely]] {
    work();
  } else {
    call_with_room([](void* data) { (*static_cast<Work*>(data))(); }, &work);
  }
}

/// The program is about to use memory from `base` on as a stack. It may be an array on the thread's own.
void note_other_stack(const void* base);

/// Blocks all signals while it exists.
class ScopedBlockSignals {
 public:
  ScopedBlockSignals();
  ~ScopedBlockSignals();
  ScopedBlockSignals(const ScopedBlockSignals&) = delete;
  ScopedBlockSignals& operator=(const ScopedBlockSignals&) = delete;

 private:
  uint64_t outer_mask_ = 0;
};

}  // namespace memtally::probe
