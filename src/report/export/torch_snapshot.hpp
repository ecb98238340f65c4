// A memory snapshot as torch.cuda.memory._dump_snapshot writes it, for pytorch.org/memory_viz.
#pragma once

#include <optional>
#include <ostream>

#include "analysis/stack_metric.hpp"

namespace memtally::report {

/// Of the process that ran out of memory, or else of the one with the most in its cache. The job must have
/// its trace. Throws std::runtime_error, before it writes anything, if no process has a cache's events.
void write_torch_snapshot(std::ostream& out, const analysis::Selection& selection,
                          std::optional<analysis::StackMetric> unused);

}  // namespace memtally::report
