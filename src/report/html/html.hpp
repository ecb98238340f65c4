// One HTML file that needs no network. Flame graphs and tables are cut to size; the totals in them are exact.
#pragma once

#include <ostream>

#include "analysis/memory/suppressions.hpp"
#include "analysis/stack_metric.hpp"

namespace memtally::report {

void write_html(std::ostream& out, const analysis::Selection& selection,
                const analysis::Suppressions& suppressions);

/// It has a differential flame graph for every metric, and opens on `metric`.
void write_diff_html(std::ostream& out, const analysis::Selection& before, const analysis::Selection& after,
                     analysis::StackMetric metric);

}  // namespace memtally::report
