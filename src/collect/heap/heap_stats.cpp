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

capture::HeapTotals HeapStats::take_changes(std::vector<capture::StackTotals>& changed) {
  const bool has_new_peak = std::exchange(taken_peak_number_, peak_number_) != peak_number_;
  const auto is_due = [least = has_new_peak ? Mark::same_until_peak : Mark::changed](Mark mark) {
    return mark >= least;
  };
  changed.reserve(changed.size() + std::ranges::count_if(marks_, is_due));
  for (size_t i = 0; i < rows_.size(); ++i) {
    if (!is_due(marks_[i])) continue;
    const Totals& row = rows_[i];
    const uint64_t peak_bytes = row.peak_stamp == peak_number_ ? row.bytes_at_peak : row.live_bytes;
    marks_[i] = peak_bytes != row.live_bytes ? Mark::same_until_peak
                : peak_bytes != 0            ? Mark::same
                                             : Mark::empty;
    // Estimates of temporaries and of calls are rounded differently.
    changed.push_back({row.stack,
                       {.allocations = row.allocations,
                        .allocated_bytes = row.allocated_bytes,
                        .peak_bytes = peak_bytes,
                        .leaked_bytes = row.live_bytes,
                        .temporary = std::min(row.temporary, row.allocations),
                        .leaked_blocks = row.live_blocks}});
  }
  return {.allocations = allocations_,
          .allocated_bytes = allocated_bytes_,
          .peak_bytes = peak_bytes_,
          .leaked_bytes = live_bytes_,
          .temporary = std::min(temporary_, allocations_),
          .leaked_blocks = live_blocks_};
}

}  // namespace memtally::collect
