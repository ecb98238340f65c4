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
  struct Series {
    capture::Counter counter;
    // The value is earlier + raw * multiplier. Summing before multiplying keeps rounding from building up.
    double earlier = 0;
    int64_t raw = 0;
    double multiplier = 1;
  };

  Series* find_or_add(const Reading& reading);
  void append(std::vector<capture::Counter::Sample>& samples, capture::Counter::Sample sample);
  void thin();

  std::vector<Series> series_;
  absl::flat_hash_map<std::tuple<std::string, std::string, std::optional<uint32_t>>, size_t> index_;
  size_t text_bytes_ = 0;
  size_t sample_count_ = 0;
  int interval_log2_ = 0;
  uint64_t over_budget_ = 0;
  uint64_t unusable_ = 0;
};

}  // namespace memtally::collect
