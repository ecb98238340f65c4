// Processes over time.
#pragma once

#include <vector>

#include "analysis/memory/growers.hpp"

namespace memtally::analysis {

/// What to add to a process's times to count them from the start of the job's first capture. Between hosts it
/// is as good as their wall clocks.
uint64_t clock_offset_ns(const Job& job, const Process& process);

/// The live bytes of a grower's site, window by window: of steps where they were marked, else of time.
std::vector<uint64_t> site_history(const Job& job, const Grower& grower);

}  // namespace memtally::analysis
