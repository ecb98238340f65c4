// What the C and C++ runtimes keep until the process ends, and so is no leak of the program's.
//
// Names alone cannot tell that. setenv keeps a few strings for most programs, and one more at each call for a
// program that sets a new value in a loop. So each place in a runtime that allocates has an allowance, which
// covers what it keeps once. What it holds beyond that is a leak of its callers.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>

#include "analysis/job.hpp"

namespace memtally::analysis {

/// The stacks whose live blocks fit the allowances. Those for which `has_other_excuse` holds come last, so
/// that they do not use up an allowance that another needs.
absl::flat_hash_set<StackId> kept_once_by_runtimes(const Job& job, const Process& process,
                                                   const std::function<bool(StackId)>& has_other_excuse);

}  // namespace memtally::analysis
