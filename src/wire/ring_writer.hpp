// The program's end of the ring, for any number of threads and signal handlers.
//
// A full ring makes the writer wait. It gives up, and every call then returns false, only if the collector
// has gone or stopped. Nothing here allocates, takes a lock or changes errno.
#pragma once

#if __has_include(<sys/single_threaded.h>) && defined(__x86_64__)
#include <sys/single_threaded.h>
#endif

#include "wire/job.hpp"
#include "wire/message.hpp"
#include "wire/ring.hpp"

namespace memtally::wire {

class RingWriter {
 public:
  constexpr RingWriter() = default;
  RingWriter(RingHeader* header, size_t slots, JobPage* job) : header_(header), capacity_(slots), job_(job) {}

  RingHeader& header() const { return *header_; }

  [[gnu::always_inline]] bool write(SlotKind kind, ThreadIndex thread, uint64_t a, uint64_t b = 0,
                                    uint64_t c = 0) const {
    const uint64_t position = claim(1);
    if (!has_room(position + 1) && !wait_for_room(position + 1)) return false;
    fill(position, kind, thread, a, b, c);
    return true;
  }

  // The steps of `write`, for a caller that keeps the wait off its fast path.

  /// Returns the first position. The slots must be filled, but not before there is room.
  [[gnu::always_inline]] uint64_t claim(uint64_t slots) const {
#if __has_include(<sys/single_threaded.h>) && defined(__x86_64__)
    // One instruction is proof against signal handlers. A lock would also wait for the earlier slots' stores.
    if (__libc_single_threaded) {
      asm volatile("xaddq %0, %1" : "+r"(slots), "+m"(header_->head) : : "cc", "memory");
      return slots;
    }
#endif
    return header_->head.fetch_add(slots, std::memory_order_relaxed);
  }

  /// For the slots before `end`. If false, ask wait_for_room.
  [[gnu::always_inline]] bool has_room(uint64_t end) const {
    return __builtin_expect(end <= header_->free_until.load(std::memory_order_acquire), true);
  }

  /// Wakes the collector once for each quarter of the ring.
  [[gnu::noinline]] bool wait_for_room(uint64_t end) const {
    if (!wait_for_tail(end > capacity_ ? end - capacity_ : 0)) return false;
    const uint64_t next_quarter = (end | (capacity_ / 4 - 1)) + 1;
    header_->free_until.store(std::min(next_quarter, header_->tail.load() + capacity_));
    return true;
  }

  [[gnu::always_inline]] void fill(uint64_t position, SlotKind kind, ThreadIndex thread, uint64_t a,
                                   uint64_t b = 0, uint64_t c = 0) const {
    Slot& slot = at(position);
    // The collector read this part of the ring last; fetching ahead keeps that miss off the next claims.
    constexpr uintptr_t kAheadBytes = 16 * sizeof(Slot);
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(&slot) + kAheadBytes), 1);
    slot.words[0].store(a, std::memory_order_relaxed);
    slot.words[1].store(b, std::memory_order_relaxed);
    slot.words[2].store(c, std::memory_order_relaxed);
    slot.header.store(slot_header(position, kind, thread), std::memory_order_release);
  }

  /// Writes a message of `count` words, which `produce` passes one by one to the function that it is given.
  template <class Produce>
  bool write_message(Kind kind, ThreadIndex thread, StackHash stack, size_t count, Produce produce) const {
    const size_t slots = slots_for_message(count);
    const uint64_t position = claim(slots);
    if (!has_room(position + slots) && !wait_for_room(position + slots)) return false;
    size_t index = 0;
    const auto put = [&](uint64_t word) {
      at(position + index / Slot::kWords).words[index % Slot::kWords].store(word, std::memory_order_relaxed);
      ++index;
    };
    put(count << 16 | kind);
    put(stack);
    produce(put);
    // The first slot goes last, so that a reader who sees it sees them all.
    for (size_t i = slots; i-- > 0;) {
      const uint64_t header = slot_header(position + i, i ? SlotKind::more : SlotKind::message, thread);
      at(position + i).header.store(header, std::memory_order_release);
    }
    return true;
  }

  /// Waits until the collector has acted on all that was written before.
  bool flush() const { return wait_for_tail(header_->head.load(std::memory_order_relaxed)); }

 private:
  // Patience is counted in naps, not read from a clock, so that stopping the whole job uses none of it.
  static constexpr uint64_t kNapNs = 50'000'000;
  static constexpr int kNapsBeforeSkip = 40;
  static constexpr int kNapsWithoutHeartbeat = 200;
  static constexpr int kNapsWithoutProgress = 600;

  Slot& at(uint64_t position) const { return slots_of(header_)[position & (capacity_ - 1)]; }

  [[gnu::noinline]] bool wait_for_tail(uint64_t target) const {
    uint64_t last_tail = 0;
    uint64_t last_heartbeat = 0;
    int naps_at_tail = 0;
    int naps_at_heartbeat = 0;
    for (;;) {
      job_->call_collector();
      if (header_->tail.load() >= target) return true;
      if (header_->is_closed.load() || is_collector_gone()) return false;

      header_->writers_wait.store(1);
      const uint64_t tail = header_->tail.load();
      if (tail >= target || !futex_wait(header_->writers_wait, 1, kNapNs)) continue;

      const uint64_t heartbeat = job_->heartbeat.load();
      naps_at_tail = tail == last_tail ? naps_at_tail + 1 : 0;
      naps_at_heartbeat = heartbeat == last_heartbeat ? naps_at_heartbeat + 1 : 0;
      last_tail = tail;
      last_heartbeat = heartbeat;
      if (naps_at_heartbeat >= kNapsWithoutHeartbeat || naps_at_tail >= kNapsWithoutProgress) return false;
      // A thread can be suspended, or leave through a signal handler, between claiming a slot and filling it.
      if (naps_at_tail >= kNapsBeforeSkip) header_->skip_request.store(stamp_of(tail));
    }
  }

  bool is_collector_gone() const {
    const int result = pthread_mutex_trylock(&job_->collector_alive);
    if (result == 0 || result == EOWNERDEAD) pthread_mutex_unlock(&job_->collector_alive);
    return result != EBUSY;
  }

  RingHeader* header_ = nullptr;
  size_t capacity_ = 0;
  JobPage* job_ = nullptr;
};

}  // namespace memtally::wire
