// What a recording missed, in sentences.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/job.hpp"

namespace memtally::analysis {

/// False if any event was lost or a recording has not finished.
bool is_complete(const Job& job);

/// False if the largest process has nothing but RSS. A helper that was not recorded, such as a static
/// ldconfig, does not count.
bool is_recorded(const Job& job);

/// A warning that several processes or ranks share comes once, and says who has it.
std::vector<std::string> warnings(const Job& job);
/// The same for a run that has just ended.
std::vector<std::string> warnings(const capture::Run& run, std::span<const Process> processes);

}  // namespace memtally::analysis
