// Live bytes per stack over the whole run, in a fixed number of windows that widen as it goes on.
#pragma once

#include <absl/container/inlined_vector.h>

#include <array>
#include <vector>

#include "collect/heap/heap_stats.hpp"

namespace memtally::collect {

class GrowthHistory {
 public:
  enum class Measure {
    least,   ///< The least that was live in the window. A ledger can feed only one such history.
    at_end,  ///< What was live at its end.
  };

  /// Positions are times or step numbers.
  GrowthHistory(Measure measure, uint64_t start, uint64_t width)
      : measure_(measure), width_(width), next_end_(start + width) {}

  void advance(uint64_t position, HeapStats& stats);

  /// With only the stacks that rose several times.
  capture::History history(const HeapStats& stats) const;

 private:
  static constexpr size_t kWindows = 64;
  using Values = std::array<uint64_t, kWindows>;

  /// A stack's values, from 0 on. Most stacks fill once and then stay as they are, so only changes are kept.
  class Series {
   public:
    /// For each window in turn.
    void set(size_t window, uint64_t bytes);
    void clear() { changes_.clear(); }
    Values values() const;
    size_t rises() const;

   private:
    struct Change {
      uint64_t window : 8;
      uint64_t bytes : 56;
    };
    absl::InlinedVector<Change, 3> changes_;
  };

  void merge_pairs();

  Measure measure_;
  uint64_t width_;
  uint64_t next_end_;
  size_t count_ = 0;
  Values ends_{};
  Values totals_{};
  std::vector<Series> series_;  ///< One for each of the ledger's notable rows.
};

}  // namespace memtally::collect
