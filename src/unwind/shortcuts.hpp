// Recognises a stack that has been walked before, without stepping through it.
//
// A walk is decided by where it starts and by the words that it reads. So if those same slots hold what they
// held on some earlier walk from there, the stack is that walk's. A shape lists the slots, and a table that
// all threads share leads from a 64-bit fingerprint of their contents to the stack's hash. The loads are
// independent, no branch depends on them, and stacks whose frames have the same sizes share one shape.
//
// The slots are read before anything shows that their frames still exist. So only stacks on the thread's own
// memory have shapes, never those of fibers or signal handlers.
#pragma once

#include <array>
#include <atomic>

#include "unwind/walker.hpp"

namespace memtally::unwind {

/// Outer frames that the caller knows to be unchanged, so that their slots need not be read. By default,
/// none.
struct PinnedFrames {
  uintptr_t from = UINTPTR_MAX;  ///< They are all that lies at this address and above.
  uint64_t key = 0;              ///< Differs whenever `from` or one of their return addresses does.
};

/// Belongs to one thread. It may start as zeroes. Nothing here allocates or changes errno.
class Shortcuts {
 public:
  /// What Walker::hash would be after a walk from `innermost`, or 0 if that is not known.
  [[gnu::always_inline]] uint64_t find(const Registers& innermost, PinnedFrames pinned = {}) const {
    const uint32_t generation = current_generation();
    for (const Shape& shape : sets_[set_of(innermost)]) {
      if (shape.sp != innermost.sp || shape.ip != innermost.ip || shape.generation != generation) continue;
      const uint64_t print = fingerprint(shape, innermost, pinned);
      for (const Known& known : known_[print % known_.size()]) {
        const uint64_t hash = known.hash.load(std::memory_order_relaxed);
        if ((known.check.load(std::memory_order_relaxed) ^ hash) == print) [[likely]]
          return hash;
      }
    }
    return 0;
  }

  /// Offers the stack that `walker` has just walked, and whose frames still stand. Learning one costs about
  /// as much as a walk, so only some are taken up: a stack that keeps coming soon will be.
  [[gnu::always_inline]] void offer(const Walker& walker, PinnedFrames pinned = {}) {
    constexpr uint32_t kOneIn = 8;
    // The choice is random, since in a loop with a period of eight, every eighth would be the same stack.
    dice_ = dice_ * 1664525 + 1013904223;
    if (dice_ < UINT32_MAX / kOneIn) learn(walker, pinned);
  }

  /// For when it passes to another thread.
  void forget();

  /// Call before starting a thread whose stack has no guard page. A fiber's could lie right below it.
  static void expect_unguarded_stack(size_t bytes);

 private:
  static constexpr size_t kSlotsPerRound = 4;
  static constexpr size_t kMaxSlots = 256;

  struct Shape {
    uintptr_t ip;
    uintptr_t sp;
    uint64_t seed;  ///< A hash of all the other fields' meaning.
    uint32_t generation;
    uint16_t first;  ///< In `slots_`.
    uint8_t rounds;
    bool needs_fp;
  };
  /// Two threads may write one at once. The halves then fail the check, which is the fingerprint XOR the
  /// hash.
  struct Known {
    std::atomic<uint64_t> check;
    std::atomic<uint64_t> hash;
  };

  static size_t set_of(const Registers& at) { return ((at.ip << 20) + at.sp) * 0x9e3779b97f4a7c15 >> 59; }

  /// A shape that leaves slots out is learnt only under the key that stands for them, so no other finds it.
  [[gnu::always_inline]] uint64_t fingerprint(const Shape& shape, const Registers& at,
                                              PinnedFrames pinned) const {
    PairHash hash(shape.seed + pinned.key + (shape.needs_fp ? at.fp : 0));
    const uint16_t* slot = &slots_[shape.first];
    const uint16_t* const end = slot + shape.rounds * kSlotsPerRound;
    do {
      hash.add(load_word(at.sp, slot[0]), load_word(at.sp, slot[1]));
      hash.add(load_word(at.sp, slot[2]), load_word(at.sp, slot[3]));
    } while ((slot += kSlotsPerRound) != end);
    return hash.value();
  }

  void learn(const Walker& walker, PinnedFrames pinned);
  bool is_own_stack(uintptr_t sp);
  const Shape* keep_shape(const Walker& walker, uintptr_t pinned_from);

  static constinit std::array<std::array<Known, 2>, 2048> known_ [[gnu::visibility("hidden")]];

  uint32_t dice_;
  uint32_t slots_used_;
  // What is known of the thread's own stack. Nothing is known of the addresses between the first two.
  uintptr_t foreign_until_;
  uintptr_t own_from_;
  uintptr_t own_end_;
  std::array<std::array<Shape, 4>, 32> sets_;  ///< In each, the newest first.
  std::array<uint16_t, 2048> slots_;           ///< In words from the innermost sp.
};

}  // namespace memtally::unwind
