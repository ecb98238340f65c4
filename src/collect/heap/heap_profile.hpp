// All that is kept about one heap, whether the host's or a named one: its totals by stack, their history, and
// the requests that it refused.
#pragma once

#include <absl/container/btree_map.h>

#include "collect/heap/checkpointer.hpp"
#include "collect/heap/growth_history.hpp"

namespace memtally::collect {

class HeapProfile {
 public:
  HeapStats& stats() { return stats_; }
  const HeapStats& stats() const { return stats_; }

  /// Events bear no time of their own. All since the last call are taken to have happened `now`, whose
  /// working time and work count from the start of the process.
  void advance_time(const Moment& now);
  void advance_step(uint64_t number) {
    step_history_.advance(number, stats_);
    by_step_.advance(number, stats_);
  }
  void record_failure(base::StackId stack, uint64_t bytes, uint64_t time_ns);

  /// Fills in all figures but the stacks and the timeline.
  void fill(capture::Heap& heap) const;

 private:
  static constexpr uint64_t kFirstWindowNs = 2'000'000;
  static constexpr uint64_t kFirstCheckpointNs = 10'000'000;  ///< An event's time can be as late as this.
  static constexpr size_t kMaxFailures = 1000;  ///< Those of further stacks go to the empty stack.

  HeapStats stats_;
  uint64_t timed_peak_bytes_ = 0;
  uint64_t peak_time_ns_ = 0;
  GrowthHistory time_history_{GrowthHistory::Measure::least, 0, kFirstWindowNs};
  GrowthHistory step_history_{GrowthHistory::Measure::at_end, 0, 1};
  Checkpointer by_time_{HeapStats::Reader::time_checkpoints, kFirstCheckpointNs};
  Checkpointer by_step_{HeapStats::Reader::step_checkpoints, 1};
  absl::btree_map<base::StackId, capture::FailedRequest> failures_;
};

}  // namespace memtally::collect
