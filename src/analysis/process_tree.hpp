// Who started whom.
#pragma once

#include <vector>

#include "analysis/job.hpp"

namespace memtally::analysis {

struct TreeRow {
  const Process* process = nullptr;
  size_t depth = 0;
};

/// The `count` selected processes with the highest RSS and their selected ancestors, each after its parent.
/// The short life of a forked child before its exec is left out.
std::vector<TreeRow> process_tree(const Selection& selection, size_t count);

}  // namespace memtally::analysis
