// Whether a job keeps within its budgets, and who is responsible if it does not.
#pragma once

#include <map>
#include <optional>

#include "analysis/diff.hpp"
#include "analysis/figures.hpp"

namespace memtally::analysis {

struct Budgets {
  std::map<Figure, uint64_t> limits;  ///< Each holds for every process on its own.
  std::optional<uint64_t> pss_limit;  ///< For all processes at once.
  const Job* baseline = nullptr;  ///< If set, no figure may exceed the baseline's by more than `tolerance`.
  double tolerance = 0.05;
  Suppressions suppressions;
};

struct Verdict {
  std::string_view label;
  Highest found;
  uint64_t limit_bytes = 0;
  std::optional<uint64_t> baseline_bytes;
  bool estimated = false;
  /// If broken: the stacks that have gained most on the baseline, or without one the largest.
  std::vector<StackChange> responsible;
  /// Likewise the parts of RSS, by their labels, since not all of RSS belongs to a stack.
  std::vector<Change> parts;

  bool broken() const { return found.bytes > limit_bytes; }
};

/// Throws std::runtime_error if no budget is broken but that proves nothing, because a capture is incomplete
/// or what a budget limits was not recorded.
std::vector<Verdict> check_budgets(const Job& job, const Budgets& budgets, size_t depth = kUsualDepth);

}  // namespace memtally::analysis
