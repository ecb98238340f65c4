// What the page needs in order to show any span of a view: its largest stacks, and how each changed over
// time.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "report/sections/sections.hpp"

namespace memtally::report::page {

struct SpanData {
  struct Stack {
    std::vector<const analysis::Symbol*> frames;  ///< Outermost first.
    size_t site = 0;
  };
  struct Change {
    uint64_t time_ns = 0;
    size_t stack = 0;
    int64_t bytes = 0;
  };

  uint64_t resolution_ns = 0;
  uint64_t floor_bytes =
      0;  ///< A stack that holds less may be counted with the first, which is the smaller stacks.
  bool estimated = false;
  std::vector<Stack> stacks;
  std::vector<analysis::Site> sites;  ///< The largest first.
  std::vector<Change> changes;
};

/// With `is_job`, times are on the job's clock, and a process holds nothing once it has ended. Nothing if
/// the captures have no checkpoints.
std::optional<SpanData> span_data(const Selection& selection, bool is_job, size_t max_stacks);

}  // namespace memtally::report::page
