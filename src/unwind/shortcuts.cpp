#include "unwind/shortcuts.hpp"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "unwind/readable.hpp"

namespace memtally::unwind {

constinit std::array<std::array<Shortcuts::Known, 2>, 2048> Shortcuts::known_{};

namespace {

/// A thread's outermost frame lies within this much of the end of its stack.
constexpr uintptr_t kMaxAboveOutermost = 1 << 20;
constinit std::atomic<bool> may_abut_thread_stack = false;

}  // namespace

void Shortcuts::expect_unguarded_stack(size_t bytes) {
  if (bytes < kMaxAboveOutermost) may_abut_thread_stack.store(true);
}

void Shortcuts::forget() {
  if (slots_used_ != 0) sets_ = {};
  slots_used_ = own_from_ = foreign_until_ = own_end_ = 0;
}

/// A thread's stack lasts as long as the thread. It ends in the auxiliary vector or, for all but the first
/// thread, in its thread-local data and then its descriptor. Nothing readable lies just below it.
bool Shortcuts::is_own_stack(uintptr_t sp) {
  if (own_end_ == 0) {
    const bool is_first = syscall(SYS_gettid) == getpid();
    own_from_ = own_end_ = is_first ? getauxval(AT_RANDOM) : pthread_self();
    foreign_until_ = !is_first && may_abut_thread_stack.load() ? own_end_ : own_end_ - kMaxAboveOutermost;
  }
  if (sp > foreign_until_ && sp < own_from_) (is_readable(sp, own_from_) ? own_from_ : foreign_until_) = sp;
  return sp >= own_from_ && sp < own_end_;
}

/// Null if the stack can have none.
const Shortcuts::Shape* Shortcuts::keep_shape(const Walker& walker, uintptr_t pinned_from) {
  const std::span<const Frame> frames = walker.frames();
  const std::span<const Link> links = walker.links();
  const uint32_t generation = walker.generation();
  const bool needs_fp = links.back().needs_fp;
  const Frame& innermost = frames.back();
  if (slots_used_ + kMaxSlots + kSlotsPerRound > slots_.size()) {
    sets_ = {};
    slots_used_ = 0;
  }
  uint16_t* const slots = &slots_[slots_used_];
  size_t count = 0;
  uint64_t seed = extend_hash(extend_hash(extend_hash(generation, innermost.ip), innermost.sp), needs_fp);
  const auto add = [&](uintptr_t address) {
    slots[count] = static_cast<uint16_t>((address - innermost.sp) / sizeof address);
    seed = extend_hash(seed, slots[count++]);
  };
  for (size_t i = frames.size() - 1; i > 0; --i) {
    if (links[i].is_irregular || count + 2 > kMaxSlots) return nullptr;
    const uintptr_t caller_sp = frames[i - 1].sp;
    const uintptr_t saved_fp = caller_sp - links[i].saved_fp_words * sizeof caller_sp;
    if (saved_fp < innermost.sp || (caller_sp - innermost.sp) % sizeof caller_sp != 0) return nullptr;
    const uintptr_t return_slot = caller_sp - links[i].return_words * sizeof caller_sp;
    if (return_slot < pinned_from) add(return_slot);
    if (saved_fp != caller_sp && saved_fp < pinned_from) add(saved_fp);
  }
  if (count == 0) return nullptr;
  while (count % kSlotsPerRound != 0) add(innermost.sp + slots[0] * sizeof(uintptr_t));

  auto& set = sets_[set_of(innermost)];
  if (const auto* same = std::ranges::find(set, seed, &Shape::seed); same != set.end()) return same;
  std::shift_right(set.begin(), set.end(), 1);
  set[0] = {innermost.ip,
            innermost.sp,
            seed,
            generation,
            static_cast<uint16_t>(slots_used_),
            static_cast<uint8_t>(count / kSlotsPerRound),
            needs_fp};
  slots_used_ += count;
  return set.data();
}

void Shortcuts::learn(const Walker& walker, PinnedFrames pinned) {
  const std::span<const Frame> frames = walker.frames();
  if (walker.links().size() < 2 || frames.size() > kMaxSlots ||
      frames[0].sp - frames.back().sp > UINT16_MAX * sizeof(uintptr_t) || !is_own_stack(frames[0].sp))
    return;
  const Shape* shape = keep_shape(walker, pinned.from);
  if (!shape) return;

  constexpr auto kRelaxed = std::memory_order_relaxed;
  const uint64_t print = fingerprint(*shape, frames.back(), pinned);
  auto& [newer, older] = known_[print % known_.size()];
  if (newer.hash.load(kRelaxed) != walker.hash()) {
    older.check.store(newer.check.load(kRelaxed), kRelaxed);
    older.hash.store(newer.hash.load(kRelaxed), kRelaxed);
  }
  newer.check.store(print ^ walker.hash(), kRelaxed);
  newer.hash.store(walker.hash(), kRelaxed);
}

}  // namespace memtally::unwind
