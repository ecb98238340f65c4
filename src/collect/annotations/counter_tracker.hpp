// The counters that one process image keeps through the library. Any event is safe to pass in.
#pragma once

#include "capture/model/model.hpp"
#include "collect/annotations/counter_series.hpp"
#include "collect/process/event.hpp"

namespace memtally::collect {

class CounterTracker {
 public:
  explicit CounterTracker(RunClock clock) : clock_(clock) {}

  /// Takes the events of wire::Family::counter.
  void on_event(const Event& event);

  /// Appends to `counters` and `warnings`. Set `ending` first: it tells whether final values are missing.
  void fill(capture::Process& process) const;

 private:
  RunClock clock_;
  CounterSeries series_;
  uint64_t open_senders_ = 0;  // Each copy of the library in the process is one.
  uint64_t unknown_events_ = 0;
};

}  // namespace memtally::collect
