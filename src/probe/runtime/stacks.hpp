// Turns the calling thread's stack into a hash that the collector knows.
#pragma once

#include "probe/runtime/thread_state.hpp"

namespace memtally::probe {

/// An entry is stored only after its StackInterned is in the ring. So any thread that finds the entry writes
/// its record after that event. It equals the hash once the stack is heavy. Until then, it differs from the
/// hash in its lowest bits, by how much the stack has asked for.
inline std::atomic<uint64_t>& stack_cache_entry(uint64_t hash) {
  const uint32_t more_bits = connection.ring.header().more_slot_bits.load(std::memory_order_relaxed);
  return image
      .interned_stacks[wire::stack_cache_slot(hash) & (more_bits | (wire::kFirstStackCacheSlots - 1))];
}

/// The slow path of capture_stack. `guess` is the hash that the thread's shortcuts give, or kNoStack.
wire::StackHash walk_stack(ThreadState& thread, const unwind::Registers& innermost, PythonSummary python,
                           unwind::PinnedFrames pinned, bool backs_device, size_t bytes,
                           wire::StackHash guess);

/// The stack that stands for the thread's import, if the request belongs to that. Otherwise kNoStack.
wire::StackHash import_stack(ThreadState& thread, size_t bytes);

/// For a thread that seems to be in capture_stack already. True if it is not: a signal handler has left that
/// call by siglongjmp.
bool recover_abandoned_walk(ThreadState& thread);

/// Not so in Python code that the pinned call has run, since that may even have switched to another greenlet.
[[gnu::always_inline]] inline bool is_under_pin(const ThreadState& thread,
                                                const unwind::Registers& innermost) {
  return innermost.sp < thread.pinned.native.from &&
         (!has_python_frames || is_at(thread.pinned.python_position));
}

/// Captures the stack, and pins the part of it from `address` up, with all its Python frames. Until
/// `unpin_stack`, a capture reads only the frames below. `address` must be that of a local variable which
/// lives until then.
wire::StackHash pin_stack(ThreadState& thread, const unwind::Registers& innermost, uintptr_t address);

/// `bytes` is how much the stack is asking for. kNoStack in a signal handler that has interrupted this very
/// function.
[[gnu::always_inline]] inline wire::StackHash capture_stack(ThreadState& thread,
                                                            const unwind::Registers& innermost,
                                                            bool backs_device, size_t bytes) {
  if (thread.walking_sp != 0 && !recover_abandoned_walk(thread)) [[unlikely]]
    return wire::kNoStack;
  thread.walking_sp = innermost.sp;
  std::atomic_signal_fence(std::memory_order_seq_cst);

  wire::StackHash hash = wire::kNoStack;
  if (has_python_frames && thread.import.frame && !backs_device) hash = import_stack(thread, bytes);
  if (hash == wire::kNoStack) {
    PythonSummary python;
    unwind::PinnedFrames pinned;
    if (is_under_pin(thread, innermost)) {
      python = thread.pinned.python;
      pinned = thread.pinned.native;
    } else if (has_python_frames) {
      python = summarise_python_frames();
    }
    const uint64_t native_hash = thread.shortcuts.find(innermost, pinned);
    hash = native_hash + python.hash + backs_device;
    if (native_hash == 0 || stack_cache_entry(hash).load(std::memory_order_acquire) != hash) [[unlikely]]
      hash = walk_stack(thread, innermost, python, pinned, backs_device, bytes,
                        native_hash == 0 ? wire::kNoStack : hash);
  }
  std::atomic_signal_fence(std::memory_order_seq_cst);
  thread.walking_sp = 0;
  return hash;
}

}  // namespace memtally::probe
