// Keeps a series of any length in a bounded number of points.
//
// The axis is divided into intervals of equal width, and all points that fall into one interval are merged.
// Whenever there are too many points, the width doubles. With room for three, and a merge that takes the
// higher value:
//
//     added      5  9  2  7
//     width 1   [5][9][2]
//     width 2   [ 9  ][ 7  ]
#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace memtally::base {

/// `kPosition` gives a point's place on the axis, such as a time. `kMerge(earlier, later)` changes `earlier`
/// so that it stands for both.
template <class Point, auto kPosition, auto kMerge>
class Downsampler {
 public:
  /// The first interval begins at `origin`.
  Downsampler(size_t capacity, uint64_t width, uint64_t origin = 0)
      : capacity_(capacity), width_(width), origin_(origin) {}

  /// A point that lies before the last one is merged into it.
  void add(Point point) {
    append(std::move(point));
    while (points_.size() > capacity_) widen();
  }

  void widen() {
    width_ *= 2;
    for (Point& point : std::exchange(points_, {})) append(std::move(point));
  }

  uint64_t width() const { return width_; }
  const std::vector<Point>& points() const { return points_; }

 private:
  uint64_t interval_of(const Point& point) const {
    return (std::invoke(kPosition, point) - origin_) / width_;
  }

  void append(Point&& point) {
    if (points_.empty() || interval_of(points_.back()) < interval_of(point)) {
      points_.push_back(std::move(point));
    } else {
      kMerge(points_.back(), std::move(point));
    }
  }

  size_t capacity_;
  uint64_t width_;
  uint64_t origin_;
  std::vector<Point> points_;
};

}  // namespace memtally::base
