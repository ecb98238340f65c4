#include "collect/rss/timeline.hpp"

#include <algorithm>
#include <utility>

namespace memtally::collect {

void Timeline::add(const capture::TimelinePoint& point) {
  if (!points_.empty() && points_.back().time_ns / interval_ns_ >= point.time_ns / interval_ns_) {
    capture::TimelinePoint& last = points_.back();
    last = {std::max(last.time_ns, point.time_ns), std::max(last.live_bytes, point.live_bytes),
            std::max(last.rss_bytes, point.rss_bytes), std::max(last.vm_bytes, point.vm_bytes),
            std::max(last.device_bytes, point.device_bytes)};
    return;
  }
  points_.push_back(point);
  if (points_.size() <= kMaxPoints) return;
  interval_ns_ *= 2;
  for (const capture::TimelinePoint& old : std::exchange(points_, {})) add(old);
}

}  // namespace memtally::collect
