// A table for spreadsheets and data frames, as in RFC 4180: a row for each process and site.
#pragma once

#include <ostream>

#include "analysis/stack_metric.hpp"

namespace memtally::report {

/// There is a column for each metric, unless one is asked for. A text that a spreadsheet would take for a
/// formula gets an apostrophe before it.
void write_csv(std::ostream& out, const analysis::Selection& selection,
               std::optional<analysis::StackMetric> asked);

}  // namespace memtally::report
