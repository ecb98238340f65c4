#include "collect/growth_history.hpp"

namespace memtally::collect {

void GrowthHistory::advance(uint64_t position, StackLedger& ledger) {
  const std::vector<Row>& rows = ledger.notable_rows();
  const bool takes_least = measure_ == Measure::least;
  while (position >= next_end_) {
    series_.resize(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      series_[i][count_] = takes_least ? ledger.take_low(rows[i]) : ledger.live_bytes(rows[i]);
    }
    totals_[count_] = takes_least ? ledger.take_low() : ledger.live_bytes();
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
  for (Values& values : series_) merge(values, measure_);
  count_ = kWindows / 2;
  width_ *= 2;
}

capture::History GrowthHistory::history(const StackLedger& ledger) const {
  constexpr int kLeastRises = 4;
  const auto used = [&](const Values& values) {
    return std::vector(values.begin(), values.begin() + count_);
  };
  capture::History history{used(ends_), used(totals_)};
  for (size_t i = 0; i < series_.size(); ++i) {
    int rises = 0;
    for (size_t window = 1; window < count_; ++window) rises += series_[i][window] > series_[i][window - 1];
    if (rises >= kLeastRises)
      history.series.push_back({ledger.stack_of(ledger.notable_rows()[i]), used(series_[i])});
  }
  return history;
}

}  // namespace memtally::collect
