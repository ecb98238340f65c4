// The ring in which one process image's threads leave records for the collector.
//
// Writers reserve consecutive positions from `head`, and that order is the order of events. A slot is filled
// once its header bears its position, so nothing is ever cleared.
//
// A writer can be interrupted between reserving a slot and filling it, for long (a garbage collector parks
// its thread) or for good (a signal handler calls _exit or siglongjmp). Its hook has not returned, so no
// later record can depend on it. The reader therefore goes on without it, and holds the slot for that writer:
//
//     lap 1:  [read] [read] [    ] [read] [read]    The reader passes position 2, and holds its slot.
//     lap 2:  [read] [read] [held] [read] [read]    Whoever reservations position 7 leaves it, and
//     reservations again. lap 3:  [read] [read] [late] [read] [read]    The writer came back. Its record is
//     read, the slot released.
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

/// The probe remembers one described hash for each place, and describes a stack again if it has lost its own.
/// It uses a few of the places, which stay in the processor's cache, until the collector finds that too few.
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

/// Positions whose slots have room and are not held, in one word: the low half of the first, and their
/// number.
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

  /// A FreeRange, in which reservations need not wake the collector. Writers set it, and any value that one
  /// of them ever worked out stays true.
  alignas(128) std::atomic<uint64_t> free;
  /// The bits of a described place that the probe uses besides those of the first places. Seldom changed.
  std::atomic<uint32_t> more_slot_bits;

  alignas(128) std::atomic<uint64_t> tail;  ///< The collector is done with everything before it.
  /// A thread waits for a snapshot of RSS once it has released this many bytes more than it has allocated.
  /// Less than kMinRssChangeBytes counts as that, so this works before the collector has accepted the ring.
  std::atomic<uint64_t> snapshot_threshold_bytes;
  /// RSS is above the highest snapshot, so a long run of small releases is a reason to wait too.
  std::atomic<uint32_t> is_snapshot_due;
  std::atomic<uint32_t> is_closed;

  alignas(128) std::atomic<uint32_t> writers_wait;

  /// Each is a HeldRange or 0. Only so many at the front are in use.
  alignas(128) std::atomic<uint32_t> held_entries;
  std::array<std::atomic<uint64_t>, kMaxHeldRanges> held;
};
static_assert(sizeof(RingHeader) == 4096);

/// 4 MiB. A ring is smaller only where a resource limit demands it.
constexpr size_t kMaxSlots = 1 << 17;
constexpr size_t kMinSlots = 1 << 11;

constexpr size_t ring_bytes(size_t slots) { return sizeof(RingHeader) + slots * sizeof(Slot); }
constexpr const char* kRingName = "memtally-ring";

inline Slot* slots_of(RingHeader* header) { return reinterpret_cast<Slot*>(header + 1); }

}  // namespace memtally::wire
