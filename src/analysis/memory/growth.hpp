// Which stacks keep growing, in whatever kind of memory. growth_rule.hpp judges each series.
#pragma once

#include <vector>

#include "capture/model/model.hpp"

namespace memtally::analysis {

struct Growth {
  capture::StackId stack{};
  uint64_t bytes = 0;  ///< Gained while it grew, even if freed before exit.
  double bytes_per_second = 0;
  std::optional<double> bytes_per_step;  ///< Where steps were marked.
  /// For `anonymous`, it is the part that no stack explains.
  capture::SeriesKind kind = capture::SeriesKind::blocks;
};

/// Largest first; empty for a healthy heap. Start-up, caches that level off and temporaries are not
/// growth.
std::vector<Growth> find_growth(const capture::Process& process, const capture::Heap& heap);

}  // namespace memtally::analysis
