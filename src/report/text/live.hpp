// One screen of `memtally top`.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/metric.hpp"
#include "report/text/sheet.hpp"

namespace memtally::report {

struct LiveColumn {
  analysis::Metric metric;
  const char* title;
};

/// While a process runs, what it has not freed is what is live.
constexpr std::array<LiveColumn, 5> kLiveColumns = {{{analysis::Metric::leaked, "live"},
                                                     {analysis::Metric::peak, "at peak"},
                                                     {analysis::Metric::growth, "growth"},
                                                     {analysis::Metric::allocations, "calls"},
                                                     {analysis::Metric::allocated, "allocated"}}};

struct LiveView {
  const analysis::Process* process = nullptr;  ///< Null if the job has none yet.
  double allocations_per_second = 0;
  size_t sorted_by = 0;  ///< In kLiveColumns.
  std::string status;
  Style style;
  size_t height = 0;
};

/// At most `height` lines.
std::vector<std::string> live_lines(const analysis::Job& job, const LiveView& view);

}  // namespace memtally::report
