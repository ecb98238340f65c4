#include "collect/heap/heap_profile.hpp"

namespace memtally::collect {

void HeapProfile::advance_time(const Moment& now) {
  if (std::exchange(timed_peak_bytes_, stats_.peak_bytes()) != stats_.peak_bytes())
    peak_time_ns_ = now.time_ns;
  time_history_.advance(now.working_ns, stats_, now);
  by_time_.advance(now.time_ns, stats_);
}

void HeapProfile::record_failure(base::StackId stack, uint64_t bytes, uint64_t time_ns) {
  if (failures_.size() >= kMaxFailures && !failures_.contains(stack)) stack = base::StackId::empty;
  capture::FailedRequest& failure = failures_[stack];
  failure = {stack, failure.count + 1, bytes, time_ns, stats_.live_bytes()};
}

void HeapProfile::fill(capture::Heap& heap) const {
  heap.totals = stats_.totals();
  heap.peak_time_ns = peak_time_ns_;
  for (const auto& entry : failures_) heap.failures.push_back(entry.second);
  heap.time_history = time_history_.history(stats_);
  heap.step_history = step_history_.history(stats_);
  heap.by_time = by_time_.checkpoints(stats_);
  heap.by_step = by_step_.checkpoints(stats_);
}

}  // namespace memtally::collect
