// The ring in which one process image's threads leave records for the collector.
//
// Writers reserve consecutive positions from `head`, and that order is the order of events. A slot is filled
// once its header bears its position, so nothing is ever cleared.
//
// A writer can be interrupted between reserving a slot and filling it, for long (a garbage collector parks
// its thread) or for good (a signal handler calls _exit or siglongjmp). Its hook has not returned, so no
// later record can depend on it. The reader therefore goes on without it, and holds the slot for that writer:
//     lap 1:  [read] [read] [    ] [read] [read]    The reader passes position 2, and holds its slot.
//     lap 2:  [read] [read] [held] [read] [read]    The writer that reserves position 7 takes another.
//     lap 3:  [read] [read] [late] [read] [read]    The first writer is back, and its slot is freed.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace memtally::wire {

enum class SlotKind : uint8_t {
  allocate = 1,  ///< address, bytes, stack. Written after the real call.
  release,       ///< address, whether blocks went unsampled since the last. Written before the call.
  resize_begin,  ///< Likewise. resize_end or resize_failed follows on that thread.
  resize_end,    ///< address, bytes, stack.
  resize_failed,
  message,  ///< kind and length, stack, first word.
  more,     ///< The next three words of a message.
  padding,  ///< Nothing: the slot was reserved, and is not needed after all.
};

/// A small number that stands for a thread. It is handed on once its thread has ended.
enum class ThreadIndex : uint32_t {};
constexpr size_t kMaxThreads = 1 << 16;

/// A stack travels as its hash, after a StackInterned has said what that stands for.
using StackHash = uint64_t;
constexpr StackHash kNoStack = 0;

/// The probe's stack cache has one interned hash in each slot, and it interns a stack again if another has
/// taken its slot. At first it uses 32 KiB, which stay in the processor's cache. The collector raises that,
/// up to 1 MiB, when it sees many stacks interned twice.
constexpr size_t kStackCacheSlots = 1 << 17;
constexpr size_t kFirstStackCacheSlots = 1 << 12;
constexpr size_t stack_cache_slot(uint64_t hash) { return (hash >> 20) % kStackCacheSlots; }

struct alignas(32) Slot {
  static constexpr size_t kWords = 3;

  std::atomic<uint64_t> header;  ///< Stored last, with release order.
  std::array<std::atomic<uint64_t>, kWords> words;
};

constexpr uint32_t stamp_of(uint64_t position) { return static_cast<uint32_t>(position + 1); }
constexpr uint64_t slot_header(uint64_t position, SlotKind kind, ThreadIndex thread) {
  return uint64_t{stamp_of(position)} << 32 | static_cast<uint64_t>(thread) << 8 |
         static_cast<uint64_t>(kind);
}

/// The first slot holds one word of a message.
constexpr size_t slots_for_message(size_t words) { return 1 + (words + Slot::kWords - 2) / Slot::kWords; }

/// A range of positions whose slots are free and not held. It is packed into one word, as the low half of the
/// first position and their count.
struct FreeRange {
  static constexpr uint64_t pack(uint64_t first, uint64_t count) {
    return count << 32 | static_cast<uint32_t>(first);
  }
  static constexpr bool holds(uint64_t packed, uint64_t position, size_t slots) {
    return uint64_t{static_cast<uint32_t>(position - packed)} + slots <= packed >> 32;
  }
};

/// Slots that are held for the writers who reserved them at these positions. Only 48 bits of those are kept.
struct HeldRange {
  static constexpr size_t kMaxSlots = 0xffff;
  uint64_t first;
  uint64_t count;

  static constexpr HeldRange unpack(uint64_t packed) { return {packed >> 16, packed & kMaxSlots}; }
  constexpr uint64_t packed() const { return first << 16 | count; }
  constexpr bool holds(uint64_t position) const { return (position - first) << 16 >> 16 < count; }
};
constexpr size_t kMaxHeldRanges = 384;

/// A smaller change of RSS is not worth a snapshot or a wait: the kernel's own count is not much more exact.
/// Test: ASmallChangeIsIgnored, in tests/unit/collect/kernel_test.cpp.
constexpr uint64_t kMinRssChangeBytes = 512 << 10;

/// Each group has a cache line of its own, as the two sides write to different ones.
struct alignas(4096) RingHeader {
  std::atomic<uint64_t> head;  ///< The next position to reserve.

  /// A FreeRange. A writer whose slots lie in it need not check for room or wake the collector. Writers set
  /// it, and a value never becomes wrong, so it does not matter which of them stores last.
  alignas(128) std::atomic<uint64_t> free;
  /// Further bits of a hash that choose its slot in the stack cache, which so grows. Seldom changed.
  std::atomic<uint32_t> more_slot_bits;
  // See stack_folding.hpp. These two change as seldom.
  std::atomic<uint32_t> heavy_stack_shift;
  std::atomic<uint32_t> folds_imports;

  alignas(128) std::atomic<uint64_t> tail;  ///< The collector is done with everything before it.
  /// A thread waits for a snapshot of RSS once it has released this many bytes more than it has allocated.
  /// Less than kMinRssChangeBytes counts as that, so this works before the collector has accepted the ring.
  std::atomic<uint64_t> snapshot_threshold_bytes;
  /// RSS is above the highest snapshot, so a long run of small releases is a reason to wait too.
  std::atomic<uint32_t> is_snapshot_due;
  std::atomic<uint32_t> is_closed;
  /// A thread that has asked for a look, or is about to exit, waits while this is set.
  std::atomic<uint32_t> is_look_due;

  alignas(128) std::atomic<uint32_t> writers_wait;

  /// Each entry of `held` is a HeldRange or 0. Only the first `held_entries` are in use.
  alignas(128) std::atomic<uint32_t> held_entries;
  std::array<std::atomic<uint64_t>, kMaxHeldRanges> held;
};
static_assert(sizeof(RingHeader) == 4096);

/// 4 MiB hold the records of a few milliseconds of the busiest program, so it seldom waits while the
/// collector wakes up or polls. A larger ring would add to every process's RSS, and push its data out of the
/// cache. A ring is smaller only where a resource limit demands it.
constexpr size_t kMaxSlots = 1 << 17;
constexpr size_t kMinSlots = 1 << 11;

constexpr size_t ring_bytes(size_t slots) { return sizeof(RingHeader) + slots * sizeof(Slot); }
constexpr const char* kRingName = "memtally-ring";

inline Slot* slots_of(RingHeader* header) { return reinterpret_cast<Slot*>(header + 1); }

}  // namespace memtally::wire
