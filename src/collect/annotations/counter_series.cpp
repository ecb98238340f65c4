#include "collect/annotations/counter_series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace memtally::collect {

void CounterSeries::add(const Reading& reading) {
  const auto scaled = [](int64_t raw, double multiplier) { return static_cast<double>(raw) * multiplier; };
  if (reading.name.empty() || !std::isfinite(scaled(reading.raw, reading.multiplier))) {
    ++unusable_;
    return;
  }
  Series* const series = find_or_add(reading);
  if (!series) {
    ++over_budget_;
    return;
  }
  capture::Counter& counter = series->counter;
  double earlier = 0;
  int64_t raw = reading.raw;
  if (counter.is_delta) {
    int64_t sum = 0;
    const bool sums =
        reading.multiplier == series->multiplier && !__builtin_add_overflow(series->raw, raw, &sum);
    earlier = sums ? series->earlier : counter.value;
    if (sums) raw = sum;
  }
  const double value = earlier + scaled(raw, reading.multiplier);
  if (counter.is_delta != reading.is_delta || !std::isfinite(value)) {
    ++unusable_;
    return;
  }
  series->earlier = earlier;
  series->raw = raw;
  series->multiplier = reading.multiplier;
  counter.value = value;
  sample_count_ -= series->samples.points().size();
  series->samples.add({reading.time_ns, value});
  sample_count_ += series->samples.points().size();
  while (sample_count_ > kSampleBudget + 2 * series_.size()) thin();
}

CounterSeries::Series* CounterSeries::find_or_add(const Reading& reading) {
  auto key = std::tuple(std::string(reading.category), std::string(reading.name), reading.core);
  if (const auto found = index_.find(key); found != index_.end()) return &series_[found->second];

  const size_t bytes =
      reading.category.size() + reading.name.size() + reading.description.size() + reading.units.size();
  if (series_.size() == kMaxCounters || text_bytes_ + bytes > kMaxTextBytes) return nullptr;
  text_bytes_ += bytes;
  index_.emplace(std::move(key), series_.size());
  series_.push_back({{.category = std::string(reading.category),
                      .name = std::string(reading.name),
                      .description = std::string(reading.description),
                      .units = std::string(reading.units),
                      .core = reading.core,
                      .is_delta = reading.is_delta},
                     {SIZE_MAX, series_.empty() ? 1 : series_[0].samples.width()}});
  return &series_.back();
}

// A width of 2^63 leaves two samples a counter at most, which the budget allows, so the width cannot wrap.
void CounterSeries::thin() {
  sample_count_ = 0;
  for (Series& series : series_) {
    series.samples.widen();
    sample_count_ += series.samples.points().size();
  }
}

void CounterSeries::fill(capture::Process& process) const {
  for (const Series& series : series_)
    process.counters.emplace_back(series.counter).samples = series.samples.points();
  if (over_budget_)
    process.warnings.push_back(
        fmt::format("{} counter readings were dropped: a process may have {} counters, with {} MiB of names "
                    "and descriptions.",
                    over_budget_, kMaxCounters, kMaxTextBytes >> 20));
  if (unusable_)
    process.warnings.push_back(
        fmt::format("{} counter readings were dropped: they had no name, no finite value, or another class "
                    "than an earlier counter of their name.",
                    unusable_));
}

}  // namespace memtally::collect
