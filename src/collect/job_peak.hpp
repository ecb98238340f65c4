// The most memory that all of a run's processes held at once, shared pages counted once.
//
// That is the sum of their PSS, which costs a walk of every page table, so it is read within a budget and
// only while the sum of RSS leaves room for a new peak. No process's own peak RSS can be more than the job's.
#pragma once

#include <span>

#include "collect/process_image.hpp"

namespace memtally::collect {

class JobPeak {
 public:
  explicit JobPeak(TimeBudget& budget) : budget_(budget) {}

  /// `is_falling` says that one of them is about to end.
  void consider(std::span<ProcessImage* const> images, bool is_falling, uint64_t now_ns);
  void raise_to(uint64_t bytes, uint64_t now_ns);

  uint64_t bytes() const { return bytes_; }
  uint64_t time_ns() const { return time_ns_; }

 private:
  TimeBudget& budget_;
  uint64_t bytes_ = 0;
  uint64_t time_ns_ = 0;
  uint64_t measured_ns_ = 0;
  uint64_t last_cost_ns_ = 0;
  size_t measured_count_ = 0;
};

}  // namespace memtally::collect
