// Samples chosen counters of a registry at fixed deadlines, on a thread of its own.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/clock.hpp"
#include "memtally/counter_registry.hpp"

namespace memtally {

/// What to sample, and how often.
struct MEMTALLY_ABI_CONTAINER CounterSelection {
  uint32_t period_us = 0;          ///< 0 stops the capture.
  std::vector<CounterUid> uids{};  ///< So does an empty list.
  /// Compares both fields.
  bool operator==(const CounterSelection&) const = default;
};

/// One tick.
struct MEMTALLY_ABI_CONTAINER CounterSample {
  uint64_t time_ns = 0;  ///< By the capture's clock.
  /// Raw, in the selection's order. An absolute counter gives its value. A delta counter gives its change
  /// since this capture last sampled it, or since it was registered.
  std::vector<std::pair<CounterUid, int64_t>> values;
};

/// How a PeriodicCapture keeps time.
struct MEMTALLY_ABI_STD PeriodicCaptureOptions {
  uint32_t min_period_us = 10'000;  ///< A shorter period is raised to this.
  Clock clock{};                    ///< For deadlines and timestamps.
};

/// Safe to call from several threads. Sampling changes no value, so captures do not disturb each other.
/// A forked child inherits no thread: there the capture is stopped until the child selects again.
class PeriodicCapture {
 public:
  /// Gets each sample on the capture's thread. It must not throw, nor call or destroy the capture.
  using Sink = std::function<void(const CounterSample&)>;

  /// Selects nothing yet. `registry` must outlive the capture.
  PeriodicCapture(const CounterRegistry& registry, Sink sink, PeriodicCaptureOptions options = {});
  /// Stops.
  ~PeriodicCapture();
  PeriodicCapture(const PeriodicCapture&) = delete;
  PeriodicCapture& operator=(const PeriodicCapture&) = delete;

  /// Stops, then starts on `wanted` without its unknown and repeated UIDs and the counters past their set's
  /// count. Returns what is now sampled: period 0 and no UIDs if that is nothing. Ticks fall on whole periods
  /// from now; those that a slow sink misses are skipped. Select again after clearing the registry.
  CounterSelection select(const CounterSelection& wanted);
  /// If anything is selected, emits a last sample and returns once the sink has had it.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace memtally
