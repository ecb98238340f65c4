// Live bytes for each stack over the whole run, in a bounded number of windows that widen as it goes on.
//
// Most stacks fill once and then stay as they are, so a window lists only the stacks that changed in it.
#pragma once

#include <cstdint>
#include <vector>

#include "base/downsampler.hpp"
#include "collect/heap/heap_stats.hpp"
#include "collect/heap/work_clock.hpp"

namespace memtally::collect {

class GrowthHistory {
 public:
  enum class Measure {
    least,   ///< The least that was live in the window. One HeapStats can feed only one such history.
    at_end,  ///< What was live at its end.
  };

  /// Positions are working times, for Measure::least, or else step numbers.
  GrowthHistory(Measure measure, uint64_t start, uint64_t width)
      : measure_(measure), next_end_(start + width), windows_(kMaxWindows, width, start + 1) {}

  /// Closes the windows that end by `position`.
  void advance(uint64_t position, HeapStats& stats, const Moment& now = {}) {
    while (position >= next_end_) close_window(stats, now);
  }

  /// With only the stacks that rose several times, and those that rose less often if they add up.
  capture::History history(const HeapStats& stats) const;

 private:
  static constexpr size_t kMaxWindows = 63;

  struct Level {
    uint64_t least = 0;
    uint64_t at_end = 0;
  };
  struct Change {
    size_t series = 0;  ///< An index into HeapStats::notable_rows().
    Level level;
  };
  struct Window {
    uint64_t end = 0;
    Moment closed;
    Level total;
    std::vector<Change> changes;  ///< In the order of their series.
  };

  static void merge(Window& earlier, Window&& later);
  void close_window(HeapStats& stats, const Moment& now);
  std::vector<uint64_t> bytes_of(size_t series) const;
  void add_rare_risers(std::vector<size_t> rare, const HeapStats& stats, capture::History& history) const;
  uint64_t measured(Level level) const { return measure_ == Measure::least ? level.least : level.at_end; }

  Measure measure_;
  uint64_t next_end_;
  base::Downsampler<Window, &Window::end, &merge> windows_;
  std::vector<uint64_t> last_bytes_;  ///< By series: what was live at the end of the last window.
};

}  // namespace memtally::collect
