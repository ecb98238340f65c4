// One screen of `memtally top`.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/stack_metric.hpp"
#include "report/text/terminal_writer.hpp"

namespace memtally::report {

struct LiveColumn {
  analysis::StackMetric metric;
  const char* title;
};

/// While a process runs, what it has not freed is what is live.
constexpr std::array<LiveColumn, 5> kLiveColumns = {{{analysis::StackMetric::leaked, "live"},
                                                     {analysis::StackMetric::peak, "at peak"},
                                                     {analysis::StackMetric::growth, "growth"},
                                                     {analysis::StackMetric::allocations, "calls"},
                                                     {analysis::StackMetric::allocated, "allocated"}}};

struct LiveView {
  const analysis::Process* process = nullptr;  ///< Null if the job has none yet.
  double allocations_per_second = 0;
  size_t sorted_by = 0;  ///< In kLiveColumns.
  std::string status;
  Style style;
  size_t height = 0;
  std::string heap;  ///< As in analysis::Selection.
};

/// At most `height` lines.
std::vector<std::string> live_lines(const analysis::Job& job, const LiveView& view);

}  // namespace memtally::report
