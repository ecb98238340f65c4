// The reader's list of the slots that it has passed while their writers had yet to fill them.
//
// ring.hpp says why they are held. Writers see a copy of each range in RingHeader::held.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "wire/ring.hpp"

namespace memtally::wire {

class HeldSlots {
 public:
  struct Range {
    uint64_t first = 0;  ///< The position for which its first slot was reserved.
    uint64_t next = 0;   ///< The next position at which that slot comes round.
    uint64_t since_ns = 0;
    size_t entry = 0;  ///< In RingHeader::held.
    std::vector<bool> is_read;
    size_t unread = 0;

    size_t size() const { return is_read.size(); }
  };

  HeldSlots(RingHeader& header, size_t capacity) : header_(header), capacity_(capacity) {}

  /// In the order in which they were reserved.
  std::vector<Range>& ranges() { return ranges_; }

  /// The range that the reader will come to first, or null.
  Range* nearest() {
    const auto found = std::ranges::min_element(ranges_, {}, &Range::next);
    return found != ranges_.end() ? &*found : nullptr;
  }

  /// Whether so much is held that the oldest ranges should be given up.
  bool is_crowded() const { return ranges_.size() > kMaxHeldRanges / 2 || slots_ > capacity_ / 4; }

  /// False if too much is held already.
  bool hold(uint64_t first, size_t count, uint64_t now_ns) {
    if (ranges_.size() == kMaxHeldRanges || slots_ + count > std::min(capacity_ / 2, HeldRange::kMaxSlots))
      return false;
    const size_t entry = std::ranges::find(is_used_, false) - is_used_.begin();
    is_used_[entry] = true;
    slots_ += count;
    ranges_.push_back({first, first + capacity_, now_ns, entry, std::vector<bool>(count), count});
    header_.held[entry].store(HeldRange{first, count}.packed());
    publish_count();
    return true;
  }

  void release(const Range& range) {
    header_.held[range.entry].store(0);
    is_used_[range.entry] = false;
    slots_ -= range.size();
    ranges_.erase(ranges_.begin() + (&range - ranges_.data()));
    publish_count();
  }

 private:
  void publish_count() {
    header_.held_entries.store(is_used_.rend() - std::find(is_used_.rbegin(), is_used_.rend(), true));
  }

  RingHeader& header_;
  size_t capacity_;
  std::vector<Range> ranges_;
  std::array<bool, kMaxHeldRanges> is_used_{};
  size_t slots_ = 0;
};

}  // namespace memtally::wire
