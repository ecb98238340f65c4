// Who owns a metric: stacks with the same visible frames, merged.
#pragma once

#include <span>
#include <vector>

#include "analysis/stack_metric.hpp"
#include "analysis/stacks/site.hpp"

namespace memtally::analysis {

struct Owner {
  Site site;
  StackId stack{};               ///< Its heaviest stack.
  std::vector<uint64_t> values;  ///< One for each column.
};

using Columns = std::vector<std::span<const StackValue>>;

/// Sums columns of per-stack values by site. Largest first, by the first column and then the others; ties are
/// in a fixed order.
std::vector<Owner> owners(const Stacks& stacks, const Columns& columns, size_t depth = kUsualDepth);

/// The owners that a table can show, and the sums of the others. It spares a million sites their texts.
struct Leaders {
  std::vector<Owner> owners;
  size_t other_count = 0;
  std::vector<uint64_t> other_values;

  /// The number and the sums of all but the first `shown` owners.
  size_t count_after(size_t shown) const { return owners.size() - shown + other_count; }
  std::vector<uint64_t> values_after(size_t shown) const;
};

/// Like owners(), for a table of at most `rows`.
Leaders leaders(const Stacks& stacks, const Columns& columns, size_t rows, size_t depth = kUsualDepth);

/// The owners of one metric.
std::vector<Owner> owners(const Selection& selection, StackMetric metric, size_t depth = kUsualDepth);

/// The values of peak_leaders(): the `peak` and `resident` metrics, and what was requested at peak RSS. Only
/// the host's heap has the last two.
enum PeakColumn : uint8_t { kAtPeak, kResident, kRequested };

/// Who has the memory of the selection's one process, in the order of memory_weight().
Leaders peak_leaders(const Selection& selection, size_t rows, size_t depth = kUsualDepth);

/// What one of them had resident, and what more it had requested when requests peaked. A large block that is
/// never touched weighs little.
uint64_t memory_weight(const Owner& owner);

}  // namespace memtally::analysis
