#include "collect/heap/heap_stats.hpp"

#include <algorithm>

namespace memtally::collect {

Row HeapStats::row_of(base::StackId stack) {
  uint32_t& number =
      row_numbers_[base::index_of(stack) / kStacksPerPage][base::index_of(stack) % kStacksPerPage];
  if (number == 0) {
    // The program may be waiting while rows are moved, and spare room is not resident.
    if (rows_.size() == rows_.capacity())
      rows_.reserve(std::max(2 * rows_.size(), std::min<size_t>(8 * rows_.size(), 1 << 20)));
    rows_.push_back({.stack = stack});
    marks_.push_back(Mark::empty);
    number = static_cast<uint32_t>(rows_.size());
  }
  return static_cast<Row>(number - 1);
}

void HeapStats::make_notable(Row row) {
  rows_[index_of(row)].is_notable = true;
  notable_.push_back(row);
}

capture::StackTotals HeapStats::exported(const Totals& row) const {
  // Estimates of temporaries and of calls are rounded differently.
  return {row.stack,
          {row.allocations, row.allocated_bytes, bytes_at_peak(row), row.live_bytes,
           std::min(row.temporary, row.allocations), row.live_blocks}};
}

std::vector<capture::StackTotals> HeapStats::all_rows() const {
  std::vector<capture::StackTotals> all(rows_.size());
  std::ranges::transform(rows_, all.begin(), [this](const Totals& row) { return exported(row); });
  return all;
}

std::vector<capture::StackTotals> HeapStats::take_changed_rows() {
  const bool has_new_peak = std::exchange(taken_peak_number_, total_.peak_number()) != total_.peak_number();
  const auto is_due = [least = has_new_peak ? Mark::same_until_peak : Mark::changed](Mark mark) {
    return mark >= least;
  };
  std::vector<capture::StackTotals> changed;
  changed.reserve(std::ranges::count_if(marks_, is_due));
  for (size_t i = 0; i < rows_.size(); ++i) {
    if (!is_due(marks_[i])) continue;
    const capture::HeapTotals& row = changed.emplace_back(exported(rows_[i])).totals;
    marks_[i] = row.peak_bytes != row.leaked_bytes ? Mark::same_until_peak
                : row.peak_bytes != 0              ? Mark::same
                                                   : Mark::empty;
  }
  return changed;
}

}  // namespace memtally::collect
