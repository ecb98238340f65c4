// How long at least one kernel was running. Kernels on different streams overlap, so the sum of their times
// can be more than the time that passed: 0 to 10 and 5 to 20 add up to 25, and keep the device busy for 20.
#pragma once

#include <absl/container/btree_map.h>

#include <algorithm>
#include <cstdint>

namespace memtally::collect {

class BusyTime {
 public:
  /// Intervals may come in any order. Of one that comes after kMaxIntervals later ones, a part can be missed.
  void add(uint64_t begin_ns, uint64_t end_ns) {
    begin_ns = std::max(begin_ns, forgotten_until_ns_);
    if (end_ns <= begin_ns) return;
    auto next = begins_.lower_bound(begin_ns);
    while (next != begins_.end() && next->second <= end_ns) {
      total_ns_ -= next->first - next->second;
      begin_ns = std::min(begin_ns, next->second);
      end_ns = std::max(end_ns, next->first);
      next = begins_.erase(next);
    }
    begins_.emplace_hint(next, end_ns, begin_ns);
    total_ns_ += end_ns - begin_ns;
    if (begins_.size() <= kMaxIntervals) return;
    forgotten_until_ns_ = begins_.begin()->first;
    begins_.erase(begins_.begin());
  }

  uint64_t total_ns() const { return total_ns_; }

 private:
  /// One of CUPTI's buffers holds about 5,000 kernels, and it keeps back one for each thread.
  static constexpr size_t kMaxIntervals = size_t{1} << 16;

  absl::btree_map<uint64_t, uint64_t> begins_;  ///< Of the latest stretches of work, by their ends.
  uint64_t forgotten_until_ns_ = 0;
  uint64_t total_ns_ = 0;
};

}  // namespace memtally::collect
