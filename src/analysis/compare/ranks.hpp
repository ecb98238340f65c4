// How the ranks or workers of one job differ.
#pragma once

#include <optional>

#include "analysis/compare/process_metric.hpp"
#include "analysis/compare/workers.hpp"

namespace memtally::analysis {

struct RankRow {
  const CaptureFile* file = nullptr;
  std::string label;
  std::array<Highest, kProcessMetrics.size()> figures;  ///< Indexed by Figure.
  /// Whether its largest process has each figure. One that it lacks is left out of the spread.
  std::array<bool, kProcessMetrics.size()> recorded{};
};

/// One figure across the ranks. Of an even number of values, the median is the lower middle one.
struct Spread {
  uint64_t least = 0;
  uint64_t median = 0;
  uint64_t most = 0;
};

/// The rank that lies furthest above the median, if any does by a fifth and by 4 MiB. Workers that may
/// do different work are judged by their growth alone.
struct Standout {
  size_t row = 0;
  size_t median_row = 0;
  ProcessMetric figure{};
};

struct Ranks {
  Workers::Kind kind{};
  std::vector<RankRow> rows;  ///< One for each worker, in their order.
  std::array<Spread, kProcessMetrics.size()> spreads;
  std::optional<Standout> standout;
};

/// Of the selection's heap, in all processes of its job. Empty for a job without workers.
Ranks compare_ranks(const Selection& selection, const Suppressions& suppressions);

/// The `count` rows that are highest in the figure that stands out, or else in RSS; in the order of the rows.
std::vector<size_t> leading_ranks(const Ranks& ranks, size_t count);

}  // namespace memtally::analysis
