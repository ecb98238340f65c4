#include "collect/heap/growth_history.hpp"

#include <algorithm>

namespace memtally::collect {

void GrowthHistory::close_window(HeapStats& stats, const Moment& now) {
  const bool takes_least = measure_ == Measure::least;
  const std::vector<Row>& rows = stats.notable_rows();
  Window window{next_end_, now, {takes_least ? stats.take_low() : 0, stats.live_bytes()}};
  last_bytes_.resize(rows.size());
  for (size_t series = 0; series < rows.size(); ++series) {
    const uint64_t live = stats.live_bytes(rows[series]);
    const uint64_t least = takes_least ? stats.take_low(rows[series]) : live;
    if (std::exchange(last_bytes_[series], live) != live || least != live)
      window.changes.push_back({series, {least, live}});
  }
  windows_.add(std::move(window));
  next_end_ += windows_.width();
}

// A stack that changed in only one of the two stood still in the other, at a level that the first includes.
void GrowthHistory::merge(Window& earlier, Window&& later) {
  const auto joined = [](Level first, Level second) {
    return Level{std::min(first.least, second.least), second.at_end};
  };
  std::vector<Change> both(earlier.changes.size() + later.changes.size());
  std::ranges::merge(earlier.changes, later.changes, both.begin(), {}, &Change::series, &Change::series);
  earlier = {later.end, later.closed, joined(earlier.total, later.total)};
  for (const Change& change : both) {
    if (earlier.changes.empty() || earlier.changes.back().series != change.series) {
      earlier.changes.push_back(change);
    } else {
      earlier.changes.back().level = joined(earlier.changes.back().level, change.level);
    }
  }
}

std::vector<uint64_t> GrowthHistory::bytes_of(size_t series) const {
  std::vector<uint64_t> bytes;
  uint64_t live = 0;
  for (const Window& window : windows_.points()) {
    const auto change = std::ranges::lower_bound(window.changes, series, {}, &Change::series);
    const bool has_changed = change != window.changes.end() && change->series == series;
    bytes.push_back(has_changed ? measured(change->level) : live);
    if (has_changed) live = change->level.at_end;
  }
  return bytes;
}

// The cells of a notebook are like that: each has a stack of its own, which allocates once.
void GrowthHistory::add_rare_risers(std::vector<size_t> rare, const HeapStats& stats,
                                    capture::History& history) const {
  // The analysis asks for no less.
  constexpr uint64_t kMinBytes = 16 << 20;
  constexpr size_t kMinRises = 8;
  // Any more are added up, under the empty stack.
  constexpr size_t kMaxSeries = 128;

  std::vector<uint64_t> most(last_bytes_.size());
  for (const Window& window : windows_.points()) {
    for (const Change& change : window.changes)
      most[change.series] = std::max(most[change.series], change.level.at_end);
  }
  uint64_t all_bytes = 0;
  for (const size_t series : rare) all_bytes += most[series];
  if (all_bytes < kMinBytes) return;

  std::ranges::stable_sort(rare, std::greater{}, [&](size_t series) { return most[series]; });
  std::vector<capture::History::Series> kept;
  std::vector<uint64_t> sum(history.window_ends.size());
  for (const size_t series : rare) {
    if (kept.size() <= kMaxSeries) {
      const auto stack =
          kept.size() < kMaxSeries ? stats.stack_of(stats.notable_rows()[series]) : base::StackId{};
      kept.push_back({stack, std::vector<uint64_t>(sum.size()), capture::SeriesKind::rare});
    }
    for (size_t window = 0; const uint64_t bytes : bytes_of(series)) {
      kept.back().bytes[window] += bytes;
      sum[window++] += bytes;
    }
  }
  // Most programs have many such stacks, which all rise as they start.
  const uint64_t highest = std::ranges::max(sum);
  size_t rises = 0;
  for (size_t window = 1; window < sum.size(); ++window)
    rises += sum[window] > sum[window - 1] + std::min(highest, 16 * kMinBytes) / 256;
  if (highest >= kMinBytes && rises >= kMinRises) std::ranges::move(kept, std::back_inserter(history.series));
}

capture::History GrowthHistory::history(const HeapStats& stats) const {
  // The analysis asks for as many before it speaks of growth.
  constexpr size_t kMinRises = 4;
  capture::History history;
  std::vector<uint8_t> change_counts(last_bytes_.size());
  for (uint64_t work_ns = 0; const Window& window : windows_.points()) {
    history.window_ends.push_back(measure_ == Measure::least ? window.closed.time_ns : window.end);
    history.total_bytes.push_back(measured(window.total));
    if (measure_ == Measure::least)
      history.work_ns.push_back(window.closed.work_ns - std::exchange(work_ns, window.closed.work_ns));
    for (const Change& change : window.changes) ++change_counts[change.series];
  }
  std::vector<size_t> rare;
  for (size_t series = 0; series < change_counts.size(); ++series) {
    const Row row = stats.notable_rows()[series];
    // A change can show as a rise twice: in its own window's least, and in the next one's.
    std::vector<uint64_t> bytes =
        2 * change_counts[series] < kMinRises ? std::vector<uint64_t>() : bytes_of(series);
    size_t rises = 0;
    for (size_t window = 1; window < bytes.size(); ++window) rises += bytes[window] > bytes[window - 1];
    if (rises >= kMinRises) {
      history.series.push_back({stats.stack_of(row), std::move(bytes), stats.series_kind(row)});
    } else if (stats.series_kind(row) < capture::SeriesKind::import) {
      rare.push_back(series);
    }
  }
  add_rare_risers(std::move(rare), stats, history);
  return history;
}

}  // namespace memtally::collect
