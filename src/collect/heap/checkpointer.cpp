#include "collect/heap/checkpointer.hpp"

#include <algorithm>
#include <utility>

namespace memtally::collect {

void Checkpointer::take(uint64_t position, HeapStats& stats) {
  if (std::exchange(version_, stats.version()) != stats.version()) {
    const capture::HeapTotals totals = stats.totals();
    capture::Checkpoint point{position - position % kept_.width, stats.live_bytes(), stats.take_high(reader_),
                              totals.allocations, totals.allocated_bytes};
    levels_.resize(stats.size());
    for (size_t index = 0; index < levels_.size(); ++index) {
      const auto row = static_cast<Row>(index);
      const uint64_t level = stats.live_bytes(row) < kept_.floor_bytes ? 0 : stats.live_bytes(row);
      if (level == levels_[index]) continue;
      point.stack_ids.push_back(base::index_of(stats.stack_of(row)));
      point.changes.push_back(static_cast<int64_t>(level - std::exchange(levels_[index], level)));
    }
    kept_.add(std::move(point));
    keep_within_size(stats.peak_bytes());
  }
  next_ = position - position % kept_.width + kept_.width;
}

void Checkpointer::keep_within_size(uint64_t peak_bytes) {
  constexpr size_t kMaxPoints = 128;
  // A change takes about 11 bytes of the capture.
  constexpr size_t kMaxChanges = 16'384;
  // No more stacks than this can be above the highest floor at once, so there is room for a few checkpoints.
  constexpr uint64_t kPeakPerFloor = 4096;
  constexpr uint64_t kFirstFloorBytes = 256;

  while (kept_.points.size() > kMaxPoints) kept_.widen();
  while (kept_.change_count() > kMaxChanges) {
    if (kept_.floor_bytes > peak_bytes / kPeakPerFloor && kept_.points.size() > 1) {
      kept_.widen();
      continue;
    }
    kept_.raise_floor(std::max(2 * kept_.floor_bytes, kFirstFloorBytes));
    std::ranges::replace_if(
        levels_, [&](uint64_t level) { return level < kept_.floor_bytes; }, 0);
  }
}

capture::Checkpoints Checkpointer::checkpoints(const HeapStats& stats) const {
  capture::Checkpoints all = kept_;
  all.later_high_bytes = stats.high(reader_);
  return all;
}

}  // namespace memtally::collect
