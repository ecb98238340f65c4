// Folded stacks, as flame graph tools read them: a line of `outer;inner VALUE` for each stack.
#pragma once

#include <ostream>

#include "analysis/stack_metric.hpp"

namespace memtally::report {

/// The metric is `peak` unless another is asked for. Lines are sorted by frame.
/// The format has no comments, so estimates stand under a root frame "[estimated]".
void write_folded(std::ostream& out, const analysis::Selection& selection,
                  std::optional<analysis::StackMetric> asked);

}  // namespace memtally::report
