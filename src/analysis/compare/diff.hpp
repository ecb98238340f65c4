// What changed between two jobs. Everything is matched by name, so the two may be different builds.
#pragma once

#include <string>
#include <vector>

#include "analysis/stack_metric.hpp"
#include "analysis/stacks/site.hpp"

namespace memtally::analysis {

struct Change {
  std::string name;
  Unit unit = Unit::bytes;
  double old_value = 0;
  double new_value = 0;
  bool estimated = false;  ///< Because of --sample, on either side.

  double delta() const { return new_value - old_value; }
};

struct StackChange : Change {
  Site site;  ///< In the newer job, if that has it.
};

/// Stacks that show the same functions are one entry. They are told apart by line too, unless lines have
/// moved. Largest change first; what has not changed is left out.
std::vector<StackChange> changed_stacks(const Stacks& old_stacks, std::span<const StackValue> old_values,
                                        const Stacks& new_stacks, std::span<const StackValue> new_values,
                                        size_t depth = kUsualDepth);

/// Values are summed over processes, except for the peaks of RSS (the largest process's) and PSS. Apart from
/// `totals`, which is in a fixed order, each list holds what has changed, largest change first.
struct Diff {
  StackMetric metric = StackMetric::peak;  ///< That of `stacks`.
  bool estimated = false;
  bool recorded = true;    ///< Otherwise one side has nothing but RSS, and nothing else is compared.
  bool is_summed = false;  ///< A side has several processes.
  std::vector<std::string> warnings;
  std::vector<std::string> spans;  ///< If a span was chosen: what it is on each side.
  std::vector<Change> totals;      ///< By the names of the metrics, after "peak-rss" and "peak-pss".
  std::vector<Change> categories;  ///< The parts of RSS.
  std::vector<StackChange> stacks;
  std::vector<Change> heaps;    ///< The peak of each named heap.
  std::vector<Change> holders;  ///< At each process's highest look, if both sides have one.
  std::vector<Change> buffers;
  std::vector<Change> operations;  ///< Self time, allocated bytes and calls, told apart by the unit.
  std::vector<Change> counters;    ///< The devices' among them.
};

/// For a named heap or a span, it has only `totals` and `stacks`.
Diff diff(const Selection& before, const Selection& after, StackMetric metric, size_t depth = kUsualDepth);

}  // namespace memtally::analysis
