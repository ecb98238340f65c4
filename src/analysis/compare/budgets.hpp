// Whether a job keeps within its budgets, and who is responsible if it does not.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/compare/diff.hpp"
#include "analysis/compare/process_metric.hpp"
#include "analysis/coverage.hpp"

namespace memtally::analysis {

struct Budgets {
  std::map<ProcessMetric, uint64_t> limits;  ///< Each holds for every process on its own.
  std::optional<uint64_t> pss_limit;         ///< For all processes at once.
  const Job* baseline = nullptr;  ///< If set, no figure may exceed the baseline's by more than `tolerance`.
  double tolerance = 0.05;
  std::string heap;  ///< As in Selection. It decides whose peak, leaks and growth are checked.
  Suppressions suppressions;
  /// The names of programs to leave out, of the job and of the baseline. PSS still includes them.
  std::vector<std::string> ignored;
};

struct Verdict {
  std::string label;
  Highest found;
  uint64_t limit_bytes = 0;
  std::optional<uint64_t> baseline_bytes;
  bool estimated = false;
  Coverage coverage;  ///< Of `found`.
  /// The gaps and early ends that leave room for the budget to be broken, although `found` is within it.
  std::vector<Gap> doubts;
  /// The baseline's gaps, where they leave room for it to be as high as `found`.
  std::vector<Gap> baseline_doubts;
  /// If broken: the stacks that have gained most on the baseline, or without one the largest.
  std::vector<StackChange> responsible;
  /// Likewise the parts of RSS, by their labels, since not all of RSS belongs to a stack.
  std::vector<Change> parts;
  std::string note;  ///< What must be known about `responsible`.

  bool broken() const { return found.bytes > limit_bytes && baseline_doubts.empty(); }
  /// The evidence neither breaks the budget nor vouches for it.
  bool unknown() const { return !doubts.empty() || !baseline_doubts.empty(); }
};

/// Whether `name` is that of the process's command or of its executable, without the directory.
bool has_name(const Process& process, std::string_view name);

/// Throws std::runtime_error if every process of the job or of the baseline is ignored.
std::vector<Verdict> check_budgets(const Job& job, const Budgets& budgets, size_t depth = kUsualDepth);

}  // namespace memtally::analysis
