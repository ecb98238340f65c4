#include "collect/heap/growth_history.hpp"

#include <algorithm>
#include <utility>

namespace memtally::collect {

void GrowthHistory::Series::set(size_t window, uint64_t bytes) {
  if (bytes != (changes_.empty() ? 0 : changes_.back().bytes)) changes_.push_back({window, bytes});
}

GrowthHistory::Values GrowthHistory::Series::values() const {
  Values values{};
  for (const Change change : changes_)
    std::fill(values.begin() + change.window, values.end(), uint64_t{change.bytes});
  return values;
}

size_t GrowthHistory::Series::rises() const {
  size_t rises = 0;
  uint64_t before = 0;
  for (const Change change : changes_)
    rises += std::exchange(before, uint64_t{change.bytes}) < change.bytes && change.window > 0;
  return rises;
}

void GrowthHistory::advance(uint64_t position, HeapStats& stats) {
  const std::vector<Row>& rows = stats.notable_rows();
  const bool takes_least = measure_ == Measure::least;
  while (position >= next_end_) {
    series_.resize(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      series_[i].set(count_, takes_least ? stats.take_low(rows[i]) : stats.live_bytes(rows[i]));
    }
    totals_[count_] = takes_least ? stats.take_low() : stats.live_bytes();
    ends_[count_++] = next_end_;
    if (count_ == kWindows) merge_pairs();
    next_end_ += width_;
  }
}

void GrowthHistory::merge_pairs() {
  const auto merge = [](Values& values, Measure measure) {
    for (size_t i = 0; i < kWindows / 2; ++i) {
      values[i] = measure == Measure::least ? std::min(values[2 * i], values[2 * i + 1]) : values[2 * i + 1];
    }
  };
  merge(ends_, Measure::at_end);
  merge(totals_, measure_);
  for (Series& series : series_) {
    Values values = series.values();
    series.clear();
    merge(values, measure_);
    for (size_t window = 0; window < kWindows / 2; ++window) series.set(window, values[window]);
  }
  count_ = kWindows / 2;
  width_ *= 2;
}

capture::History GrowthHistory::history(const HeapStats& stats) const {
  constexpr size_t kMinRises = 4;
  const auto used = [&](const Values& values) {
    return std::vector(values.begin(), values.begin() + count_);
  };
  capture::History history{used(ends_), used(totals_)};
  for (size_t i = 0; i < series_.size(); ++i) {
    if (series_[i].rises() >= kMinRises)
      history.series.push_back({stats.stack_of(stats.notable_rows()[i]), used(series_[i].values())});
  }
  return history;
}

}  // namespace memtally::collect
