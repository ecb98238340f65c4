// A process's highest figures in each interval of time.
#pragma once

#include <algorithm>

#include "base/downsampler.hpp"
#include "capture/model/memory_model.hpp"

namespace memtally::collect {

inline void keep_highest(capture::TimelinePoint& a, const capture::TimelinePoint& b) {
  a = {std::max(a.time_ns, b.time_ns), std::max(a.live_bytes, b.live_bytes),
       std::max(a.rss_bytes, b.rss_bytes), std::max(a.vm_bytes, b.vm_bytes),
       std::max(a.device_bytes, b.device_bytes)};
}

/// It has about a point for each pixel of a chart, and begins with one for each millisecond.
struct Timeline : base::Downsampler<capture::TimelinePoint, &capture::TimelinePoint::time_ns, &keep_highest> {
  Timeline() : Downsampler(1024, 1'000'000) {}
};

}  // namespace memtally::collect
