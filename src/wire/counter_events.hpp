// What a program's counter registries say. Times are CLOCK_MONOTONIC nanoseconds.
//
// No message refers to an earlier one, because the collector starts afresh for a forked child.
#pragma once

#include "wire/message.hpp"

namespace memtally::wire {

/// How often a sender looks for changes.
constexpr uint64_t kCounterPeriodMs = 50;

/// Sent once for each value, and again when it has changed. Category, name and core identify it.
struct CounterChanged {
  static constexpr Kind kKind = kind_in(Family::counter, 0);
  uint64_t time_ns = 0;
  std::string_view category;
  std::string_view name;
  std::string_view description;
  std::string_view units;
  bool is_per_core = false;
  uint32_t core = 0;
  bool is_delta = false;
  double multiplier = 1;
  int64_t raw = 0;  ///< A delta's change since it was last sent, else the value.
  void fields(auto& visit) {
    visit(time_ns, category, name, description, units, is_per_core, core, is_delta, multiplier, raw);
  }
};

/// A sender opens when it has counters whose changes it reports with a delay, and closes once it has reported
/// their final values.
struct CounterSender {
  static constexpr Kind kKind = kind_in(Family::counter, 1);
  bool is_open = false;
  void fields(auto& visit) { visit(is_open); }
};

}  // namespace memtally::wire
