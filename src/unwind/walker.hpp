// The return addresses of the calling thread.
//
// A walk allocates nothing, needs no frame pointers, keeps errno, and reads only memory that it has found to
// be readable. A Walker belongs to one thread and remembers that thread's last stack: once a walk meets one
// of its frames, it checks the saved slots above instead of unwinding them.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "unwind/hashes.hpp"
#include "unwind/processor.hpp"

namespace memtally::unwind {

struct Registers {
  uintptr_t ip;  ///< A return address: the call is at ip - 1. An interrupted instruction is given as its
                 ///< address + 1.
  uintptr_t sp;
  uintptr_t fp;
};

/// The state of the nearby frame, at or outside `from`, that `return_address` returns to; else `from`.
Registers skip_to(const Registers& from, uintptr_t return_address);

/// The state of the caller of the function into which this is inlined. It may be walked until that returns.
[[gnu::always_inline]] inline Registers caller() {
  const auto* frame = static_cast<const uintptr_t*>(__builtin_frame_address(0));
  const auto ip = plain_address(reinterpret_cast<uintptr_t>(__builtin_return_address(0)));
#if defined(__aarch64__) && defined(__clang__)
  // The frame record can lie anywhere in the frame, and Clang does not say where the frame ends.
  Registers own{.fp = reinterpret_cast<uintptr_t>(frame)};
  asm volatile("mov %0, sp; adr %1, ." : "=r"(own.sp), "=r"(own.ip) : "r"(frame));
  return skip_to(own, ip);
#elif defined(__aarch64__)
  return {ip, reinterpret_cast<uintptr_t>(__builtin_dwarf_cfa()), *frame};
#else
  return {ip, reinterpret_cast<uintptr_t>(frame + 2), *frame};
#endif
}

struct Frame : Registers {
  uint64_t hash;  ///< Of this frame's ip and all those outside it.
};

/// What must still hold, besides its return address, for a frame's caller to be the same as last time.
struct Link {
  /// If not 0, the caller's fp matters and lies this far below the caller's sp.
  Rule::Distance saved_fp_words;
  bool needs_fp : 1;      ///< `fp` decides where this frame or an outer one ends.
  bool is_irregular : 1;  ///< Comparing slots does not do: step over it again.
#ifdef __aarch64__
  Rule::Distance return_words;  ///< How far below the caller's sp the return address lies.
#else
  static constexpr Rule::Distance return_words = 1;
#endif
};

/// Zeroed memory is a valid Walker. It is 34 KiB, of which a shallow stack touches two pages.
class Walker {
 public:
  /// Of a deeper stack, the innermost frames are kept.
  static constexpr size_t kMaxFrames = 1024;

  void walk(const Registers& innermost);

  /// The same for frames of any shape, with nothing cached.
  void walk_generally(const Registers& innermost);

  /// Drops the last stack, for a walker that passes to another thread.
  void forget() { depth_ = readable_begin_ = readable_end_ = 0; }

  /// Outermost first.
  std::span<const Frame> frames() const { return {frames_.data(), depth_}; }
  /// How many outer frames are known to be those of the previous walk.
  size_t reused() const { return reused_; }
  bool is_truncated() const { return is_truncated_; }
  /// One for each frame, or none after a general or a truncated walk.
  std::span<const Link> links() const { return {links_.data(), is_reusable_ ? depth_ : 0}; }
  uint32_t generation() const { return generation_; }
  /// Identifies the whole stack. After forget_modules, no stack has a hash that one had before.
  uint64_t hash() const { return depth_ ? frames_[depth_ - 1].hash : seed(); }

 private:
  uint64_t seed() const { return extend_hash(generation_ + 1, is_truncated_ ? 2 << 20 : 1 << 20); }

  size_t depth_;
  size_t reused_;
  uint32_t generation_;
  uint32_t restless_;  ///< Rises with each walk that meets a frame in vain, and falls with the others.
  bool is_truncated_;
  bool is_reusable_;
  uintptr_t readable_begin_;
  uintptr_t readable_end_;
  std::array<Link, kMaxFrames> links_;
  // The last stack starts at the front. A walk collects its new frames from the back, then moves them down.
  std::array<Frame, kMaxFrames> frames_;
};

/// Whether the calling thread has surely left a call that was made with this stack pointer: its frames reach
/// that far without passing through a signal handler. It is as slow as a general walk.
bool has_left_call(uintptr_t caller_sp);

extern constinit std::atomic<uint32_t> module_generation [[gnu::visibility("hidden")]];

/// Call when a module is unloaded: another may take its addresses.
void forget_modules();
/// How often that has been called.
inline uint32_t current_generation() { return module_generation.load(std::memory_order_acquire); }

}  // namespace memtally::unwind
