#include "collect/torch/cache_log.hpp"

#include <algorithm>

namespace memtally::collect {

using Action = capture::CacheEvent::Action;

void CacheLog::add(capture::CacheEvent event) {
  events_.push_back(std::move(event));
  if (events_.size() > kMaxEvents) {
    before_.apply(events_.front());
    events_.pop_front();
  }
  if (events_until_copy_ > 0 && --events_until_copy_ == 0) kept_ = copy();
}

void CacheLog::describe(uint64_t address, std::string type) {
  constexpr size_t kMaxEventsBetween = 16;  // Of other threads.
  for (size_t back = 1; back <= std::min(events_.size(), kMaxEventsBetween); ++back) {
    capture::CacheEvent& event = events_[events_.size() - back];
    if (event.action != Action::alloc || event.address != address) continue;
    event.type = std::move(type);
    return;
  }
}

void CacheLog::mark_peak() {
  if (!has_exhaustion_) events_until_copy_ = kMaxEvents / 4;
}

void CacheLog::mark_exhaustion() {
  has_exhaustion_ = true;
  events_until_copy_ = kMaxEvents / 4;
}

CacheLog::Copy CacheLog::copy() const {
  // It ends with the last exhaustion, or else before the frees with which a program ends.
  const Action last = has_exhaustion_ ? Action::out_of_memory : Action::alloc;
  const auto end =
      std::ranges::find(events_.rbegin(), events_.rend(), last, &capture::CacheEvent::action).base();
  constexpr size_t kMaxPriorBlocks = 4 * kMaxEvents;
  if (before_.blocks().size() > kMaxPriorBlocks) return {};
  Copy copy{before_.as_events()};
  copy.prior_events = copy.events.size();
  copy.events.insert(copy.events.end(), events_.begin(), end);
  return copy;
}

void CacheLog::fill(capture::GpuMemory& gpu) const {
  Copy shown = events_until_copy_ > 0 ? copy() : kept_;
  gpu.events = std::move(shown.events);
  gpu.prior_events = shown.prior_events;
}

}  // namespace memtally::collect
