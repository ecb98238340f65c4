// The most memory that all of a run's processes held at once, shared pages counted once.
// The peak is the highest that the job is known to have been. PssBounds follows most growth from cheap
// counters. PSS itself is expensive, so it is measured only when the upper bound leaves room for a higher
// peak, preferably when the job has stopped growing or is about to shrink. As the budget runs low, that room
// must be larger.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "collect/loop/time_budget.hpp"
#include "collect/rss/pss_bounds.hpp"

namespace memtally::collect {

class JobPeak {
 public:
  class Job {
   public:
    /// The processes that have memory of their own, as last read.
    virtual std::vector<PssBounds::Member> members() = 0;
    /// Reads them again. False if one is ending, since the others' shares are then changing.
    virtual bool refresh() = 0;
    /// Whether there is a process that `members` does not know of yet.
    virtual bool has_newcomer() = 0;

   protected:
    ~Job() = default;
  };

  JobPeak(Job& job, TimeBudget& budget) : job_(job), budget_(budget) {}

  /// All processes have just been read.
  void on_poll(uint64_t now_ns);
  /// One has just been read, and waits before it gives memory back or ends.
  void before_fall(uint64_t now_ns);
  /// No process's own peak RSS can be more than the job's.
  void raise_to(uint64_t bytes, uint64_t now_ns);

  uint64_t bytes() const { return bytes_; }
  uint64_t time_ns() const { return time_ns_; }
  uint64_t bound_bytes() const { return std::max(bytes_, bounds_.peak_bound_bytes()); }

 private:
  bool is_in_doubt() const;
  void measure(uint64_t now_ns);

  Job& job_;
  TimeBudget& budget_;
  PssBounds bounds_;
  uint64_t bytes_ = 0;
  uint64_t time_ns_ = 0;
  uint64_t risen_bytes_ = 0;  ///< The upper bound when it last rose visibly.
  uint64_t risen_ns_ = 0;
  uint64_t measured_ns_ = 0;
  uint64_t last_cost_ns_ = 0;
};

}  // namespace memtally::collect
