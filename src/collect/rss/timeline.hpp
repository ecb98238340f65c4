// A process's highest figures per interval. The intervals double whenever there are too many.
#pragma once

#include <vector>

#include "capture/model/memory_model.hpp"

namespace memtally::collect {

class Timeline {
 public:
  void add(const capture::TimelinePoint& point);
  const std::vector<capture::TimelinePoint>& points() const { return points_; }

 private:
  static constexpr size_t kMaxPoints = 1024;

  uint64_t interval_ns_ = 1'000'000;
  std::vector<capture::TimelinePoint> points_;
};

}  // namespace memtally::collect
