// The values of one process's counters over time, within a fixed budget whatever it is given.
//
// Totals are exact. The timeline keeps the last sample of each interval, and the interval doubles whenever
// there are too many.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/downsampler.hpp"
#include "capture/model/model.hpp"

namespace memtally::collect {

class CounterSeries {
 public:
  /// Besides two for each counter.
  static constexpr size_t kSampleBudget = 16'384;
  static constexpr size_t kMaxCounters = 65'536;
  static constexpr size_t kMaxTextBytes = 16 << 20;

  /// Category, name and core identify a counter. The rest is taken from its first reading.
  struct Reading {
    uint64_t time_ns = 0;
    std::string_view category;
    std::string_view name;
    std::string_view description;
    std::string_view units;
    std::optional<uint32_t> core;
    bool is_delta = false;
    double multiplier = 1;
    int64_t raw = 0;  ///< A delta's change, else the value.
  };

  void add(const Reading& reading);
  /// Appends the counters, in the order first seen, and a warning for each kind of loss.
  void fill(capture::Process& process) const;

 private:
  using Sample = capture::Counter::Sample;
  static void keep_later(Sample& earlier, const Sample& later) {
    earlier = {std::max(earlier.time_ns, later.time_ns), later.value};
  }

  struct Series {
    capture::Counter counter;
    /// All series share one budget, so none has a capacity of its own.
    base::Downsampler<Sample, &Sample::time_ns, &keep_later> samples;
    // The value is earlier + raw * multiplier. Summing before multiplying keeps rounding from building up.
    double earlier = 0;
    int64_t raw = 0;
    double multiplier = 1;
  };

  Series* find_or_add(const Reading& reading);
  void thin();

  std::vector<Series> series_;
  absl::flat_hash_map<std::tuple<std::string, std::string, std::optional<uint32_t>>, size_t> index_;
  size_t text_bytes_ = 0;
  size_t sample_count_ = 0;
  uint64_t over_budget_ = 0;
  uint64_t unusable_ = 0;
};

}  // namespace memtally::collect
