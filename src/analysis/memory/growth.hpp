// Which stacks keep growing.
#pragma once

#include <vector>

#include "capture/model/model.hpp"

namespace memtally::analysis {

struct Growth {
  capture::StackId stack{};
  uint64_t bytes = 0;  ///< Gained while it grew, even if freed before exit.
  double bytes_per_second = 0;
  std::optional<double> bytes_per_step;  ///< Where steps were marked.
};

/// Largest first; empty for a healthy heap. Start-up, caches that level off and temporaries are not
/// growth.
std::vector<Growth> find_growth(const capture::Process& process, const capture::Heap& heap);

}  // namespace memtally::analysis
