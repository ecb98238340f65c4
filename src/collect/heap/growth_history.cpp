#include "collect/heap/growth_history.hpp"

#include <algorithm>

namespace memtally::collect {

void GrowthHistory::close_window(HeapStats& stats) {
  const bool takes_least = measure_ == Measure::least;
  const std::vector<Row>& rows = stats.notable_rows();
  Window window{next_end_, {takes_least ? stats.take_low() : 0, stats.live_bytes()}};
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
  earlier = {later.end, joined(earlier.total, later.total)};
  for (const Change& change : both) {
    if (earlier.changes.empty() || earlier.changes.back().series != change.series) {
      earlier.changes.push_back(change);
    } else {
      earlier.changes.back().level = joined(earlier.changes.back().level, change.level);
    }
  }
}

capture::History GrowthHistory::history(const HeapStats& stats) const {
  // The analysis asks for as many before it speaks of growth.
  constexpr size_t kMinRises = 4;
  const std::vector<Window>& windows = windows_.points();
  capture::History history;
  std::vector<uint8_t> change_counts(last_bytes_.size());
  for (const Window& window : windows) {
    history.window_ends.push_back(window.end);
    history.total_bytes.push_back(measured(window.total));
    for (const Change& change : window.changes) ++change_counts[change.series];
  }
  for (size_t series = 0; series < change_counts.size(); ++series) {
    // A change can show as a rise twice: in its own window's least, and in the next one's.
    if (2 * change_counts[series] < kMinRises) continue;
    std::vector<uint64_t> bytes;
    size_t rises = 0;
    uint64_t live = 0;
    for (const Window& window : windows) {
      const auto change = std::ranges::lower_bound(window.changes, series, {}, &Change::series);
      const bool has_changed = change != window.changes.end() && change->series == series;
      const uint64_t value = has_changed ? measured(change->level) : live;
      if (has_changed) live = change->level.at_end;
      rises += !bytes.empty() && value > bytes.back();
      bytes.push_back(value);
    }
    if (rises >= kMinRises)
      history.series.push_back({stats.stack_of(stats.notable_rows()[series]), std::move(bytes)});
  }
  return history;
}

}  // namespace memtally::collect
