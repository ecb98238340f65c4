// What deserves attention, in plain words: the evidence, and something to try.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/compare/ranks.hpp"
#include "analysis/job.hpp"

namespace memtally::analysis {

struct Finding {
  std::string_view id;  ///< Stable, for scripts: docs/reference/reports.md lists them.
  std::string evidence;
  std::string remedy;
  uint64_t weight = 0;  ///< Compares findings of one id.
  bool urgent = false;  ///< The program ran out of memory or was cut off: a report leads with it.
  const Process* process = nullptr;
};

/// At most one of each id, from the process in which it weighs most, the most pressing first. The evidence
/// names that process if the selection has several. The texts hold names from the program.
std::vector<Finding> findings(const Selection& selection, const Ranks& ranks,
                              const Suppressions& suppressions);

}  // namespace memtally::analysis
