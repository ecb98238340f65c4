// The functions that account for much of a metric, where no single line does.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "analysis/stacks/stacks.hpp"

namespace memtally::analysis {

/// Up to `count` named functions, each with a tenth of the total or more beneath it, largest first. They are
/// as deep as can be, and no value counts for two of them.
std::vector<std::pair<const Symbol*, uint64_t>> heavy_callers(const Stacks& stacks,
                                                              std::span<const StackValue> values,
                                                              size_t count);

}  // namespace memtally::analysis
