// The collector's end of the ring.
//
// The program can write anything anywhere in it. The reader keeps its own position, reads each word once, and
// counts what it cannot make sense of as lost.
#pragma once

#include <algorithm>

#include "wire/futex.hpp"
#include "wire/message.hpp"
#include "wire/ring.hpp"

namespace memtally::wire {

struct Record {
  SlotKind kind;
  ThreadIndex thread;
  uint64_t address;
  uint64_t bytes;
  StackHash stack;
};

struct Message {
  Kind kind;
  ThreadIndex thread;
  StackHash stack;
  Words words;  ///< A private copy, valid until the next message.
};

/// A Visitor has on_record(const Record&) and on_message(const Message&), and tells its thread_count().
class RingReader {
 public:
  RingReader(RingHeader* header, size_t slots) : header_(header), capacity_(slots) {}

  RingHeader& header() const { return *header_; }
  uint64_t lost_records() const { return lost_records_; }
  bool is_closed() const { return is_closed_; }

  /// Reads about a quarter of the ring at most. True if there may be more.
  template <class Visitor>
  bool drain(Visitor& visitor) {
    if (is_closed_) return false;
    const uint64_t limit = tail_ + capacity_ / 4;
    do {
      read_until(limit, visitor);
    } while (tail_ < limit && skip_stoppage());
    release_writers();
    return tail_ >= limit;
  }

  /// Gives back all slots that have been read. From on_message, that includes the message's own.
  void release_writers() {
    header_->tail.store(tail_);
    // No writer would put that right, as none would ever stop to look.
    if (header_->free_until.load() > tail_ + capacity_) header_->free_until.store(0);
    if (header_->writers_wait.load() && header_->writers_wait.exchange(0))
      futex_wake_all(header_->writers_wait);
  }

  /// Reads all that is left once the writers are dead. Each may have died between claiming a slot and
  /// filling it, also one that was announcing itself. That is no loss: the call never returned.
  template <class Visitor>
  void drain_remains(Visitor& visitor) {
    if (is_closed_) return;
    const uint64_t limit = tail_ + capacity_;
    uint64_t gaps = 0;
    uint64_t unfilled = 0;
    for (;; ++gaps) {
      read_until(limit, visitor);
      const uint64_t head = header_->head.load();
      if (!is_plausible(head)) return close_damaged();
      const uint64_t end = std::min(limit, head);
      if (tail_ >= end) break;
      const Gap gap = skip_gap(end);
      (gap.is_damaged ? lost_records_ : unfilled) += gap.slots;
    }
    if (gaps > visitor.thread_count() + 1) lost_records_ += unfilled;
  }

  /// Tells the writers to stop.
  void close() {
    is_closed_ = true;
    header_->is_closed.store(1);
    header_->writers_wait.store(0);
    futex_wake_all(header_->writers_wait);
  }

 private:
  struct Gap {
    uint64_t slots = 0;
    bool is_damaged = false;
  };

  const Slot& at(uint64_t position) const { return slots_of(header_)[position & (capacity_ - 1)]; }
  static SlotKind kind_of(uint64_t header) { return static_cast<SlotKind>(header); }
  static uint64_t word(const Slot& slot, size_t index) {
    return slot.words[index].load(std::memory_order_relaxed);
  }

  template <class Visitor>
  void read_until(uint64_t limit, Visitor& visitor) {
    const Slot* const slots = slots_of(header_);
    const uint64_t mask = capacity_ - 1;
    uint64_t tail = tail_;
    while (tail < limit) {
      const Slot& slot = slots[tail & mask];
      // The writer's processor has these lines.
      __builtin_prefetch(&slots[(tail + 32) & mask]);
      const uint64_t header = slot.header.load(std::memory_order_acquire);
      if (header >> 32 != stamp_of(tail)) break;
      const auto thread = static_cast<ThreadIndex>((header >> 8) % kMaxThreads);
      const SlotKind kind = kind_of(header);
      if (kind >= SlotKind::allocate && kind < SlotKind::message) [[likely]] {
        visitor.on_record({kind, thread, word(slot, 0), word(slot, 1), word(slot, 2)});
        ++tail;
      } else {
        tail += read_message(tail, kind, thread, visitor);
      }
    }
    tail_ = tail;
  }

  /// Returns the number of slots that it took.
  template <class Visitor>
  [[gnu::noinline]] size_t read_message(uint64_t position, SlotKind kind, ThreadIndex thread,
                                        Visitor& visitor) {
    const uint64_t first = word(at(position), 0);
    const size_t count = first >> 16;
    bool is_whole = kind == SlotKind::message && count <= kMaxMessageWords;
    for (size_t i = 1; is_whole && i < slots_for_message(count); ++i) {
      is_whole = at(position + i).header.load(std::memory_order_relaxed) ==
                 slot_header(position + i, SlotKind::more, thread);
    }
    if (!is_whole) {
      ++lost_records_;
      return 1;
    }
    std::array<uint64_t, kMaxMessageWords> words;
    for (size_t i = 0; i < count; ++i)
      words[i] = word(at(position + (i + 2) / Slot::kWords), (i + 2) % Slot::kWords);
    tail_ = position + slots_for_message(count);
    visitor.on_message({static_cast<Kind>(first), thread, word(at(position), 1), {words.data(), count}});
    return slots_for_message(count);
  }

  /// Claims run ahead of the ring only by what the waiting threads have taken.
  bool is_plausible(uint64_t head) const {
    return head - tail_ <= capacity_ + kMaxThreads * slots_for_message(kMaxMessageWords);
  }

  /// Whether a slot holds something other than its record or what the last lap left.
  bool is_overwritten(uint64_t position, uint64_t header) const {
    const bool is_stale = position < capacity_ ? header == 0 : header >> 32 == stamp_of(position - capacity_);
    return !is_stale && header >> 32 != stamp_of(position);
  }

  /// Passes over the slots at the tail if waiting for them is in vain. True if it did.
  bool skip_stoppage() {
    const uint64_t head = header_->head.load();
    if (!is_plausible(head)) close_damaged();
    if (is_closed_ || head == tail_) return false;
    const uint64_t end = std::min(head, tail_ + capacity_);
    // The other slots that are claimed by now have had as long to be filled, so one wait covers them all.
    if (header_->skip_request.load() == stamp_of(tail_)) overdue_before_ = end;
    if (tail_ >= overdue_before_ && !is_overwritten(tail_, at(tail_).header.load())) return false;
    const uint64_t skipped = skip_gap(end).slots;
    lost_records_ += skipped;
    return skipped > 0;
  }

  /// Moves on to the next slot that begins a record, or to `end`.
  Gap skip_gap(uint64_t end) {
    Gap gap;
    for (; tail_ < end; ++tail_, ++gap.slots) {
      const uint64_t header = at(tail_).header.load(std::memory_order_relaxed);
      const bool is_filled = header >> 32 == stamp_of(tail_);
      if (is_filled && kind_of(header) != SlotKind::more) break;
      gap.is_damaged |= is_overwritten(tail_, header);
    }
    return gap;
  }

  void close_damaged() {
    ++lost_records_;
    close();
  }

  RingHeader* header_;
  size_t capacity_;
  uint64_t tail_ = 0;
  uint64_t overdue_before_ = 0;
  uint64_t lost_records_ = 0;
  bool is_closed_ = false;
};

}  // namespace memtally::wire
