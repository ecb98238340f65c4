// A Perfetto trace: operations, device queues, steps, large blocks, memory and counters, all on one clock
// that starts with the job's first capture.
#pragma once

#include <ostream>

#include "analysis/stack_metric.hpp"

namespace memtally::report {

/// The job must have been loaded with its trace. Tracks of estimates say so in their names. A trace has no
/// figures per stack, so the metric is not used.
void write_perfetto(std::ostream& out, const analysis::Selection& selection,
                    std::optional<analysis::StackMetric>);

}  // namespace memtally::report
