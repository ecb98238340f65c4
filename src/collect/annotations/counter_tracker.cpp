#include "collect/annotations/counter_tracker.hpp"

#include <fmt/format.h>

#include "wire/counter_events.hpp"

namespace memtally::collect {

void CounterTracker::on_event(const Event& event) {
  switch (event.kind) {
    case wire::CounterChanged::kKind: {
      const auto changed = event.as<wire::CounterChanged>();
      series_.add({.time_ns = clock_.since_start(changed.time_ns),
                   .category = changed.category,
                   .name = changed.name,
                   .description = changed.description,
                   .units = changed.units,
                   .core = changed.is_per_core ? std::optional(changed.core) : std::nullopt,
                   .is_delta = changed.is_delta,
                   .multiplier = changed.multiplier,
                   .raw = changed.raw});
      break;
    }
    case wire::CounterSender::kKind:
      if (event.as<wire::CounterSender>().is_open)
        ++open_senders_;
      else if (open_senders_)
        --open_senders_;
      break;
    default:
      ++unknown_events_;
  }
}

void CounterTracker::fill(capture::Process& process) const {
  series_.fill(process);
  if (open_senders_ && process.ending != capture::Ending::running)
    process.warnings.push_back(
        fmt::format("Counters may lack about their last {} ms: the recording ended before the process called "
                    "exit or destroyed its registries.",
                    wire::kCounterPeriodMs));
  if (unknown_events_)
    process.warnings.push_back(
        fmt::format("{} counter events were not understood: use a memtally as new as the program's library.",
                    unknown_events_));
}

}  // namespace memtally::collect
