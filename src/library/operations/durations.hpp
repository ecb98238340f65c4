// The count, sum, extremes and median of many durations, in little room.
//
// Durations below 32 have a bucket each, and every doubling above has 16. A bucket that starts at 1024 is 64
// wide, so its middle is within 32 of anything in it: that is the median's bound of 1/32. Only the buckets
// between the extremes are stored.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace memtally::library {

class Durations {
 public:
  [[gnu::always_inline]] void add(uint64_t ns) {
    const size_t bucket = bucket_of(ns);
    if (bucket - first_bucket_ >= buckets_.size()) [[unlikely]]
      widen_to(bucket);
    ++buckets_[bucket - first_bucket_];
    ++count_;
    total_ns_ += ns;
    min_ns_ = std::min(min_ns_, ns);
    max_ns_ = std::max(max_ns_, ns);
  }

  void add(const Durations& other);

  uint64_t count() const { return count_; }
  uint64_t total_ns() const { return total_ns_; }
  /// These three need a count.
  uint64_t min_ns() const { return min_ns_; }
  uint64_t max_ns() const { return max_ns_; }
  double median_ns() const { return (at_rank((count_ - 1) / 2) + at_rank(count_ / 2)) / 2; }

 private:
  static constexpr size_t kPerDoubling = 16;

  static size_t bucket_of(uint64_t ns) {
    const size_t shift = std::bit_width(ns / (2 * kPerDoubling));
    return shift * kPerDoubling + (ns >> shift);
  }
  void widen_to(size_t bucket);
  double at_rank(uint64_t rank) const;

  uint64_t count_ = 0;
  uint64_t total_ns_ = 0;
  uint64_t min_ns_ = UINT64_MAX;
  uint64_t max_ns_ = 0;
  size_t first_bucket_ = 0;
  std::vector<uint64_t> buckets_;
};

}  // namespace memtally::library
