#include "analysis/compare/ranks.hpp"

#include <algorithm>
#include <numeric>

#include "analysis/coverage.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {

Ranks compare_ranks(const Selection& selection, const Suppressions& suppressions) {
  const Job& job = selection.job;
  const Workers workers = find_workers(job);
  Ranks ranks{workers.kind};
  for (const Worker& worker : workers.all) {
    const CaptureFile& file = workers.kind == Workers::Kind::captures ? job.files[ranks.rows.size()]
                                                                      : job.file_of(*worker.processes.back());
    RankRow& row = ranks.rows.emplace_back(RankRow{&file, worker.label});
    const Selection rank(job, worker.processes, selection.heap);
    for (size_t figure = 0; figure < kProcessMetrics.size(); ++figure) {
      row.figures[figure] = highest(rank, kProcessMetrics[figure].figure, suppressions);
    }
    const Process* largest = row.figures[static_cast<size_t>(ProcessMetric::rss)].process;
    for (size_t figure = 0; figure < kProcessMetrics.size(); ++figure) {
      row.recorded[figure] =
          largest != nullptr &&
          (accuracy(file.run, *largest, kProcessMetrics[figure].evidence) != Accuracy::not_recorded);
    }
  }

  uint64_t widest = 4 * kMiB - 1;
  for (size_t figure = 0; figure < kProcessMetrics.size(); ++figure) {
    const auto bytes = [&](size_t row) { return ranks.rows[row].figures[figure].bytes; };
    std::vector<size_t> order;
    for (size_t row = 0; row < ranks.rows.size(); ++row) {
      if (ranks.rows[row].recorded[figure]) order.push_back(row);
    }
    if (order.empty()) continue;
    std::ranges::stable_sort(order, {}, bytes);
    const size_t middle = order[(order.size() - 1) / 2];
    const Spread spread = ranks.spreads[figure] = {bytes(order.front()), bytes(middle), bytes(order.back())};
    const uint64_t excess = spread.most - spread.median;
    const bool is_comparable =
        ranks.kind != Workers::Kind::titles || kProcessMetrics[figure].figure == ProcessMetric::growth;
    if (is_comparable && excess > widest && excess >= spread.median / 5) {
      widest = excess;
      ranks.standout = {order.back(), middle, kProcessMetrics[figure].figure};
    }
  }
  return ranks;
}

std::vector<size_t> leading_ranks(const Ranks& ranks, size_t count) {
  const auto figure = static_cast<size_t>(ranks.standout ? ranks.standout->figure : ProcessMetric::rss);
  std::vector<size_t> rows(ranks.rows.size());
  std::iota(rows.rbegin(), rows.rend(), 0);
  std::ranges::stable_sort(rows, std::greater{},
                           [&](size_t row) { return ranks.rows[row].figures[figure].bytes; });
  rows.resize(std::min(rows.size(), count));
  std::ranges::sort(rows);
  return rows;
}

}  // namespace memtally::analysis
