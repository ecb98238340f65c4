// The collector's end of the ring.
//
// The program can write anything anywhere in it. The reader keeps its own position, reads each word once, and
// counts what it cannot make sense of as lost.
#pragma once

#include <algorithm>
#include <utility>

#include "wire/futex.hpp"
#include "wire/held_slots.hpp"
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
  RingReader(RingHeader* header, size_t slots) : header_(header), capacity_(slots), held_(*header, slots) {}

  RingHeader& header() const { return *header_; }
  uint64_t lost_records() const { return lost_records_; }
  bool is_closed() const { return is_closed_; }
  /// Whether it has passed every slot that has been reserved.
  bool is_up_to_date() const { return tail_ >= header_->head.load(); }

  /// Reads about a quarter of the ring at most. True if there may be more.
  template <class Visitor>
  bool drain(Visitor& visitor, uint64_t now_ns) {
    const uint64_t head = checked_head();
    if (is_closed_) return false;
    const uint64_t limit = tail_ + capacity_ / 4;
    read_held(visitor);
    do {
      read_until(std::min({limit, head, next_held()}), visitor);
    } while (tail_ < std::min(limit, head) && pass_stoppage(head, now_ns));
    release_writers();
    return tail_ >= limit;
  }

  /// Gives back all slots that have been read. From on_message, that includes the message's own.
  void release_writers() {
    header_->tail.store(tail_);
    // Writers trust `free` without checking, so only the reader can repair it after a stray write.
    if (is_beyond_room(header_->free.load())) header_->free.store(0);
    const bool has_moved = std::exchange(released_tail_, tail_) != tail_;
    if (has_moved && header_->writers_wait.load() && header_->writers_wait.exchange(0))
      futex_wake_all(header_->writers_wait);
  }

  /// Reads all that is left once the writers are dead. Each may have died between reserving a slot and
  /// filling it, also one that was announcing itself. That is no loss: the call never returned.
  template <class Visitor>
  void drain_remains(Visitor& visitor) {
    const uint64_t end = std::min(tail_ + capacity_, checked_head());
    if (is_closed_) return;
    read_held(visitor);
    uint64_t gaps = 0;
    uint64_t unfilled = 0;
    for (const HeldSlots::Range& range : held_.ranges()) {
      gaps += range.unread > 0;
      unfilled += range.unread;
    }
    for (;;) {
      read_until(std::min(end, next_held()), visitor);
      if (tail_ >= end) break;
      if (tail_ >= next_held()) {
        pass_held(*held_.nearest());
        continue;
      }
      const Gap gap = measure_gap(std::min(end, next_held()));
      (gap.is_damaged ? lost_records_ : unfilled) += gap.slots;
      tail_ += gap.slots;
      ++gaps;
    }
    if (gaps > visitor.thread_count() + 1) lost_records_ += unfilled;
  }

  /// How many slots have been read since pages were last given back.
  uint64_t used_slots() const { return tail_ - given_back_at_; }

  /// For a ring whose writers have gone quiet. It stops them, lets `discard(address, bytes)` turn the whole
  /// pages in up to two ranges into zeroes, and lets them go on. Nothing happens if a slot is reserved, or is
  /// held and has yet to be read.
  void give_back_pages(auto discard) {
    // A writer that is alone reserves without a fence, so its latest reservations may not be visible yet.
    // They are a few slots and one message at most.
    constexpr uint64_t kGuardSlots = 2048;
    const uint64_t lap_end = tail_ + capacity_;
    // The stamp of one position in 2^32 is zero, so its slot would seem to be filled.
    if (is_closed_ || capacity_ <= kGuardSlots ||
        std::ranges::any_of(held_.ranges(), &HeldSlots::Range::unread) || stamp_of(lap_end) < stamp_of(tail_))
      return;
    // In the first lap, the slots before the ring's end stay open to writers, but none of them has been used.
    const uint64_t first = std::max<uint64_t>(tail_ + kGuardSlots, capacity_);
    header_->tail.store(tail_ - std::min<uint64_t>(tail_, capacity_));
    header_->free.store(0);
    if (header_->head.load() == tail_) {
      const uint64_t wrap = std::min(lap_end, (first | (capacity_ - 1)) + 1);
      if (first < wrap) discard(&at(first), (wrap - first) * sizeof(Slot));
      if (wrap < lap_end) discard(&at(wrap), (lap_end - wrap) * sizeof(Slot));
      given_back_at_ = tail_;
    }
    released_tail_ = UINT64_MAX;  // So that writers who have begun to wait are woken.
    release_writers();
  }

  /// Tells the writers to stop.
  void close() {
    is_closed_ = true;
    header_->is_closed.store(1);
    header_->free.store(0);
    header_->writers_wait.store(0);
    futex_wake_all(header_->writers_wait);
  }

 private:
  /// A running writer fills its slot in well under a microsecond, so after this long it has been preempted or
  /// parked. A longer wait would let the other threads fill the ring.
  static constexpr uint64_t kHoldAfterNs = 2'000'000;
  /// If too many slots are held, those that have been unfilled for this long are given up as lost.
  static constexpr uint64_t kGiveUpAfterNs = 2'000'000'000;

  struct Gap {
    uint64_t slots = 0;
    bool is_damaged = false;
  };

  Slot& at(uint64_t position) const { return slots_of(header_)[position & (capacity_ - 1)]; }
  static SlotKind kind_of(uint64_t header) { return static_cast<SlotKind>(header); }
  static ThreadIndex thread_of(uint64_t header) {
    return static_cast<ThreadIndex>((header >> 8) % kMaxThreads);
  }
  static bool is_record(SlotKind kind) { return kind >= SlotKind::allocate && kind < SlotKind::message; }
  static bool begins_record(uint64_t position, uint64_t header) {
    return header >> 32 == stamp_of(position) && kind_of(header) != SlotKind::more;
  }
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
      const SlotKind kind = kind_of(header);
      if (is_record(kind)) [[likely]] {
        visitor.on_record({kind, thread_of(header), word(slot, 0), word(slot, 1), word(slot, 2)});
        ++tail;
      } else {
        tail += read_message(tail, kind, thread_of(header), visitor);
      }
    }
    tail_ = tail;
  }

  /// Reads the held slots that have been filled by now. A record that depends on one of them was reserved
  /// later still, so this must come between loading `head` and reading up to it.
  template <class Visitor>
  [[gnu::noinline]] void read_held(Visitor& visitor) {
    for (HeldSlots::Range& range : held_.ranges()) {
      for (size_t i = 0; i < range.size() && range.unread > 0; ++i) {
        const uint64_t position = range.first + i;
        const Slot& slot = at(position);
        const uint64_t header = slot.header.load(std::memory_order_acquire);
        if (range.is_read[i] || !begins_record(position, header)) continue;
        const SlotKind kind = kind_of(header);
        if (is_record(kind))
          visitor.on_record({kind, thread_of(header), word(slot, 0), word(slot, 1), word(slot, 2)});
        const size_t slots = is_record(kind) ? 1 : read_message(position, kind, thread_of(header), visitor);
        for (size_t each = i; each < std::min(i + slots, range.size()); ++each) {
          range.unread -= !range.is_read[each];
          range.is_read[each] = true;
        }
      }
    }
  }

  /// Returns the number of slots that it took.
  template <class Visitor>
  [[gnu::noinline]] size_t read_message(uint64_t position, SlotKind kind, ThreadIndex thread,
                                        Visitor& visitor) {
    if (kind == SlotKind::padding) return 1;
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
    tail_ = std::max(tail_, position + slots_for_message(count));
    visitor.on_message({static_cast<Kind>(first), thread, word(at(position), 1), {words.data(), count}});
    return slots_for_message(count);
  }

  /// Closes the ring if `head` makes no sense. It can only overrun by what waiting threads reserved.
  uint64_t checked_head() {
    const uint64_t head = header_->head.load();
    if (!is_closed_ && head - tail_ > capacity_ + kMaxThreads * slots_for_message(kMaxMessageWords)) {
      ++lost_records_;
      close();
    }
    return head;
  }

  bool is_beyond_room(uint64_t free) const {
    const uint64_t count = free >> 32;
    return count > capacity_ || static_cast<int32_t>(free + count - tail_ - capacity_) > 0;
  }

  uint64_t next_held() {
    const HeldSlots::Range* range = held_.nearest();
    return range ? range->next : UINT64_MAX;
  }

  /// Whether a slot holds something other than its record or what the last lap left.
  bool is_overwritten(uint64_t position, uint64_t header) const {
    const bool is_stale = header == 0
                              ? position < given_back_at_ + capacity_
                              : position >= capacity_ && header >> 32 == stamp_of(position - capacity_);
    return !is_stale && header >> 32 != stamp_of(position);
  }

  /// Call when the slots at the tail are held or unfilled. True if the tail has moved past them.
  bool pass_stoppage(uint64_t head, uint64_t now_ns) {
    if (HeldSlots::Range* range = held_.nearest(); range && tail_ >= range->next) {
      // Writers must find all of a range held, or all of it released.
      if (head < range->next + range->size()) return false;
      const bool is_given_up = held_.is_crowded() && now_ns - range->since_ns >= kGiveUpAfterNs;
      range->unread == 0 || is_given_up ? release_held(*range) : pass_held(*range);
      return true;
    }

    // All slots that are reserved by now will have had as long to be filled, so one wait covers them all.
    if (tail_ >= waited_until_) {
      waited_until_ = head;
      waited_since_ns_ = now_ns;
    }
    const uint64_t waited_ns = now_ns - waited_since_ns_;
    const Gap gap = measure_gap(std::min({head, next_held(), tail_ + capacity_}));
    if (gap.slots == 0) return true;
    const bool is_damaged = is_overwritten(tail_, at(tail_).header.load());
    if (!is_damaged && waited_ns < kHoldAfterNs) return false;
    if (!gap.is_damaged && held_.hold(tail_, gap.slots, now_ns)) {
      tail_ += gap.slots;
      return true;
    }
    if (!gap.is_damaged && waited_ns < kGiveUpAfterNs) return false;
    lost_records_ += gap.slots;
    pad_until(tail_ + gap.slots);
    return true;
  }

  void pass_held(HeldSlots::Range& range) {
    tail_ = std::max(tail_, range.next + range.size());
    range.next += capacity_;
  }

  /// The order of these steps is what RingWriter::is_mine relies on.
  void release_held(const HeldSlots::Range& range) {
    header_->tail.store(tail_);
    pad_until(range.next + range.size());
    lost_records_ += range.unread;
    held_.release(range);
  }

  void pad_until(uint64_t end) {
    for (; tail_ < end; ++tail_) at(tail_).header.store(slot_header(tail_, SlotKind::padding, {}));
  }

  /// From the tail to the next slot that begins a record, or to `end`.
  Gap measure_gap(uint64_t end) const {
    Gap gap;
    for (uint64_t position = tail_; position < end; ++position, ++gap.slots) {
      const uint64_t header = at(position).header.load(std::memory_order_relaxed);
      if (begins_record(position, header)) break;
      gap.is_damaged |= is_overwritten(position, header);
    }
    return gap;
  }

  RingHeader* header_;
  size_t capacity_;
  HeldSlots held_;
  uint64_t tail_ = 0;
  uint64_t released_tail_ = 0;
  uint64_t given_back_at_ = 0;  ///< Slots may hold zeroes until one lap after this position.
  /// The reader has waited for the slots before this position since that time.
  uint64_t waited_until_ = 0;
  uint64_t waited_since_ns_ = 0;
  uint64_t lost_records_ = 0;
  bool is_closed_ = false;
};

}  // namespace memtally::wire
