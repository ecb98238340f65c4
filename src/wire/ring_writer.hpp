// The program's end of the ring, for any number of threads and signal handlers.
//
// A full ring makes the writer wait. It gives up, and the call returns false, only if the collector has gone
// or stopped. Nothing here allocates, takes a lock or changes errno, and any of it may be interrupted for
// good.
#pragma once

#include <optional>
#include <span>

#include "wire/job.hpp"
#include "wire/message.hpp"
#include "wire/ring.hpp"

// glibc 2.32 and later have this.
extern "C" [[gnu::weak, gnu::visibility("default")]] char __libc_single_threaded;

namespace memtally::wire {

class RingWriter {
 public:
  constexpr RingWriter() = default;
  RingWriter(RingHeader* header, size_t slots, JobPage* job)
      : header_(header),
        capacity_(slots),
        is_single_threaded_(&__libc_single_threaded ? &__libc_single_threaded : &kNo),
        job_(job) {}

  RingHeader& header() const { return *header_; }
  /// Of the whole mapping; both are 0 if there is none.
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(header_); }
  size_t bytes() const { return header_ ? ring_bytes(capacity_) : 0; }
  bool may_have_other_writers() const { return !*is_single_threaded_; }

  bool write(SlotKind kind, ThreadIndex thread, uint64_t a, uint64_t b = 0, uint64_t c = 0) const {
    const std::optional<uint64_t> position = make_room(reserve(1), 1);
    if (position) fill(*position, kind, thread, a, b, c);
    return position.has_value();
  }

  // The steps of `write`, for a caller that keeps the wait off its fast path.

  /// Returns the first position. The slots must be filled, but not before there is room.
  [[gnu::always_inline]] uint64_t reserve(uint64_t slots) const {
#ifdef __x86_64__
    // A signal handler cannot interrupt one instruction. A lock prefix would wait for earlier stores, too.
    if (*is_single_threaded_) {
      asm volatile("xaddq %0, %1" : "+r"(slots), "+m"(header_->head) : : "cc", "memory");
      return slots;
    }
#endif
    // A reader that sees this reservation also sees any held slot that was filled before it.
    return header_->head.fetch_add(slots, std::memory_order_release);
  }

  /// If false, ask make_room.
  [[gnu::always_inline]] bool has_room(uint64_t position, size_t slots) const {
    return __builtin_expect(FreeRange::holds(header_->free.load(std::memory_order_acquire), position, slots),
                            true);
  }

  /// Waits until the reserved slots may be filled, and returns their position. That is a later one if some of
  /// them are held for another writer.
  [[gnu::always_inline]] std::optional<uint64_t> make_room(uint64_t position, size_t slots) const {
    return has_room(position, slots) ? position : make_room_slowly(position, slots);
  }

  [[gnu::always_inline]] void fill(uint64_t position, SlotKind kind, ThreadIndex thread, uint64_t a,
                                   uint64_t b = 0, uint64_t c = 0) const {
    Slot& slot = at(position);
    prefetch_after(slot);
    slot.words[0].store(a, std::memory_order_relaxed);
    slot.words[1].store(b, std::memory_order_relaxed);
    slot.words[2].store(c, std::memory_order_relaxed);
    slot.header.store(slot_header(position, kind, thread), std::memory_order_release);
  }

  /// Writes a message of `count` words, which `produce` passes one by one to the function that it is given.
  template <class Produce>
  bool write_message(Kind kind, ThreadIndex thread, StackHash stack, size_t count, Produce produce) const {
    const size_t slots = slots_for_message(count);
    const std::optional<uint64_t> room = make_room(reserve(slots), slots);
    if (!room) return false;
    const uint64_t position = *room;
    // The stores could change a member, for all that the compiler knows, but not a copy.
    const RingWriter ring = *this;
    uint64_t next_slot = position;
    Slot* slot = nullptr;
    size_t index = Slot::kWords;
    const auto put = [&](uint64_t word) {
      if (index == Slot::kWords) {
        slot = &ring.at(next_slot++);
        prefetch_after(*slot);
        index = 0;
      }
      slot->words[index++].store(word, std::memory_order_relaxed);
    };
    put(count << 16 | kind);
    put(stack);
    produce(put);
    // The first slot goes last, so that a reader who sees it sees them all.
    for (size_t i = slots; i-- > 0;) {
      const uint64_t header = slot_header(position + i, i ? SlotKind::more : SlotKind::message, thread);
      ring.at(position + i).header.store(header, std::memory_order_release);
    }
    return true;
  }

  /// Waits until the collector has acted on all that was written before.
  bool flush() const { return wait_for_tail(header_->head.load(std::memory_order_relaxed)); }

  /// Call after `flush`. The collector may have other processes to look at first, so only a dead or stopped
  /// one ends this early.
  void wait_for_look() const {
    constexpr uint64_t kMaxWaitNs = 300'000'000'000;
    for (WaitClock waited;
         header_->is_look_due.load() && !header_->is_closed.load() && !job_->is_collector_gone();) {
      if (job_->without_heartbeat.tick(job_->heartbeat.load()) >= kMaxWithoutHeartbeatNs ||
          waited.tick(0) >= kMaxWaitNs)
        return;
      futex_wait(header_->is_look_due, 1, WaitClock::kMaxNapNs);
    }
  }

 private:
  static constexpr char kNo = 0;
  static constexpr uint64_t kFirstNapNs = 1'000'000;
  /// A collector on a busy or swapping machine may be silent for seconds, and giving up loses the rest of the
  /// recording. One that has been stopped costs the whole job this much, once.
  static constexpr uint64_t kMaxWithoutHeartbeatNs = 10'000'000'000;
  /// For a collector that lives but does not read this ring. It is longer, since other rings may come first.
  static constexpr uint64_t kMaxWithoutProgressNs = 30'000'000'000;

  Slot& at(uint64_t position) const { return slots_of(header_)[position & (capacity_ - 1)]; }

  /// The collector was the last to read that part of the ring, so this saves a later write a cache miss.
  [[gnu::always_inline]] static void prefetch_after(const Slot& slot) {
    constexpr uintptr_t kAheadBytes = 16 * sizeof(Slot);
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(&slot) + kAheadBytes), 1);
  }

  std::span<const std::atomic<uint64_t>> held() const {
    return std::span(header_->held).first(std::min<size_t>(header_->held_entries.load(), kMaxHeldRanges));
  }

  /// How many slots lie between this position and the next one that is held.
  uint64_t unheld_slots(uint64_t position) const {
    uint64_t count = capacity_;
    for (const auto& entry : held()) {
      const HeldRange range = HeldRange::unpack(entry.load());
      const uint64_t inside = (position - range.first) & (capacity_ - 1);
      if (range.count != 0) count = std::min(count, inside < range.count ? 0 : capacity_ - inside);
    }
    return count;
  }

  /// Whether the writer who reserved this position, for which there is room, may fill it. The order of the
  /// tests matters: the reader pads a held slot before it releases it, and holds one before it moves `tail`
  /// past it.
  bool is_mine(uint64_t position) const {
    if (unheld_slots(position) > 0 && at(position).header.load() >> 32 != stamp_of(position) &&
        header_->tail.load() <= position) {
      return true;
    }
    return std::ranges::any_of(
        held(), [&](const auto& entry) { return HeldRange::unpack(entry.load()).holds(position); });
  }

  /// Wakes the collector once for each quarter of the ring.
  [[gnu::noinline]] std::optional<uint64_t> make_room_slowly(uint64_t position, size_t slots) const {
    // RingReader::give_back_pages must see this reservation, or else this must see its `tail`.
    const uint64_t head = header_->head.fetch_add(0);
    // A position beyond the head was reserved in the ring of an earlier attach.
    if (position >= head || header_->is_closed.load()) return {};
    for (size_t passed_over = 0; passed_over < 2 * capacity_;
         passed_over += slots, position = reserve(slots)) {
      const uint64_t end = position + slots;
      if (!wait_for_tail(end > capacity_ ? end - capacity_ : 0)) return {};
      const uint64_t next_quarter = (end | (capacity_ / 4 - 1)) + 1;
      const uint64_t room_end = std::min(next_quarter, header_->tail.load() + capacity_);
      const uint64_t free_slots = std::min(room_end - position, unheld_slots(position));

      size_t mine = 0;
      while (mine < slots && is_mine(position + mine)) ++mine;
      if (mine == slots) {
        if (header_->tail.load() <= position) header_->free.store(FreeRange::pack(position, free_slots));
        return position;
      }
      for (uint64_t each = position; each < end; ++each) {
        if (is_mine(each)) fill(each, SlotKind::padding, {}, 0);
      }
    }
    return {};
  }

  [[gnu::noinline]] bool wait_for_tail(uint64_t target) const {
    WaitClock without_progress;
    for (uint64_t nap_ns = kFirstNapNs;; nap_ns = std::min(2 * nap_ns, WaitClock::kMaxNapNs)) {
      job_->call_collector();
      if (header_->tail.load() >= target) return true;
      if (header_->is_closed.load() || job_->is_collector_gone()) return false;
      if (job_->without_heartbeat.tick(job_->heartbeat.load()) >= kMaxWithoutHeartbeatNs ||
          without_progress.tick(header_->tail.load()) >= kMaxWithoutProgressNs) {
        return false;
      }
      header_->writers_wait.store(1);
      if (header_->tail.load() < target) futex_wait(header_->writers_wait, 1, nap_ns);
    }
  }

  RingHeader* header_ = nullptr;
  size_t capacity_ = 0;
  const char* is_single_threaded_ = nullptr;
  JobPage* job_ = nullptr;
};

}  // namespace memtally::wire
