// A gzipped profile.proto, for pprof and the servers that collect its profiles.
#pragma once

#include <ostream>

#include "analysis/stack_metric.hpp"

namespace memtally::report {

/// Stacks are summed over the processes. Unless one metric is asked for, there is a sample type for each,
/// used or not, so that any two profiles can be merged. Estimates bear the label `estimated`.
void write_pprof(std::ostream& out, const analysis::Selection& selection,
                 std::optional<analysis::StackMetric> asked);

}  // namespace memtally::report
