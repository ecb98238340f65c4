// The ring in which one process image's threads leave records for the collector.
//
// Writers claim consecutive positions from `head`, and that order is the order of events. A slot is filled
// once its header bears its position, so nothing is ever cleared, and a slot that its writer never filled
// hides nothing.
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
};

/// A small number that stands for a thread. It is handed on once its thread has ended.
enum class ThreadIndex : uint32_t {};
constexpr size_t kMaxThreads = 1 << 16;

/// A stack travels as its hash, after a StackDescribed has said what that stands for.
using StackHash = uint64_t;
constexpr StackHash kNoStack = 0;

/// The probe remembers one described hash for each place, and describes a stack again if it has lost its own.
/// It uses a few of the places, which stay in the processor's cache, until the collector finds that too few.
constexpr size_t kDescribedPlaces = 1 << 17;
constexpr size_t kFirstDescribedPlaces = 1 << 12;
constexpr size_t described_place(uint64_t hash) { return (hash >> 20) % kDescribedPlaces; }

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

/// Each group has a cache line of its own, as the two sides write to different ones.
struct alignas(4096) RingHeader {
  std::atomic<uint64_t> head;  ///< The next position to claim.

  /// Claims up to here have room, and need not wake the collector. Writers set it, and any value that one of
  /// them ever worked out stays true.
  alignas(128) std::atomic<uint64_t> free_until;
  /// The bits of a described place that the probe uses besides those of the first places. Seldom changed.
  std::atomic<uint32_t> more_place_bits;

  alignas(128) std::atomic<uint64_t> tail;  ///< The collector is done with everything before it.
  /// Before it gives back this many bytes or more, the program waits for a picture of its RSS. 0 for never.
  std::atomic<uint64_t> picture_threshold_bytes;
  /// RSS stands well above the last picture, so a long run of small releases is a reason to wait too.
  std::atomic<uint32_t> is_picture_due;
  std::atomic<uint32_t> is_closed;

  alignas(128) std::atomic<uint32_t> writers_wait;
  /// Set to the stamp of `tail` by a writer that has waited too long for the record there to be filled.
  std::atomic<uint32_t> skip_request;
};

/// 4 MiB. A ring is smaller only where a resource limit demands it.
constexpr size_t kMostSlots = 1 << 17;
constexpr size_t kFewestSlots = 1 << 11;

constexpr size_t ring_bytes(size_t slots) { return sizeof(RingHeader) + slots * sizeof(Slot); }
constexpr const char* kRingName = "memtally-ring";

inline Slot* slots_of(RingHeader* header) { return reinterpret_cast<Slot*>(header + 1); }

}  // namespace memtally::wire
