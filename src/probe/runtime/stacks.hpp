// Turns the calling thread's stack into a hash that the collector knows.
#pragma once

#include "probe/runtime/thread_state.hpp"

namespace memtally::probe {

/// An entry is stored only after its StackInterned is in the ring. So any thread that finds the entry writes
/// its record after that event.
inline std::atomic<uint64_t>& stack_cache_entry(uint64_t hash) {
  const uint32_t more_bits = connection.ring.header().more_slot_bits.load(std::memory_order_relaxed);
  return image
      .interned_stacks[wire::stack_cache_slot(hash) & (more_bits | (wire::kFirstStackCacheSlots - 1))];
}

/// The slow path of capture_stack.
wire::StackHash walk_stack(ThreadState& thread, const unwind::Registers& innermost, PythonSummary python,
                           bool backs_device);

/// For a thread that seems to be in capture_stack already. True if it is not: a signal handler has left that
/// call by siglongjmp.
bool recover_abandoned_walk(ThreadState& thread);

/// kNoStack in a signal handler that has interrupted this very function.
[[gnu::always_inline]] inline wire::StackHash capture_stack(ThreadState& thread,
                                                            const unwind::Registers& innermost,
                                                            bool backs_device) {
  if (thread.walking_sp != 0 && !recover_abandoned_walk(thread)) [[unlikely]]
    return wire::kNoStack;
  thread.walking_sp = innermost.sp;
  std::atomic_signal_fence(std::memory_order_seq_cst);

  const PythonSummary python = has_python_frames ? summarise_python_frames() : PythonSummary{};
  const uint64_t native_hash = thread.shortcuts.find(innermost);
  wire::StackHash hash = native_hash + python.hash + backs_device;
  if (native_hash == 0 || stack_cache_entry(hash).load(std::memory_order_acquire) != hash) [[unlikely]]
    hash = walk_stack(thread, innermost, python, backs_device);

  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.walking_sp = 0;
  return hash;
}

}  // namespace memtally::probe
