#include "capture/sqlite/stack_writer.hpp"

#include <algorithm>
#include <iterator>

namespace memtally::capture {

void StackWriter::write_totals(std::span<const StackTotals> changed) {
  const auto counts_of = [](const StackTotals* row) {
    const HeapTotals& all = row->totals;
    return layout::StackCounts{row->stack, all.allocations, all.allocated_bytes, all.peak_bytes,
                               all.temporary};
  };
  std::vector<const StackTotals*> totals;
  std::vector<layout::LiveStack> live;
  std::vector<layout::LiveStack> emptied;
  for (const StackTotals& row : changed) {
    const Live now{row.totals.leaked_bytes, row.totals.leaked_blocks, RowWriter::hash_of(counts_of(&row))};
    const auto old = live_.lower_bound(row.stack);
    const bool was_live = old != live_.end() && old->first == row.stack;
    if (!was_live || old->second.other_figures != now.other_figures) totals.push_back(&row);
    if (now.bytes != 0 || now.blocks != 0) {
      if (!was_live || old->second.bytes != now.bytes || old->second.blocks != now.blocks)
        live.push_back({row.stack, now.bytes, now.blocks});
      live_.insert_or_assign(old, row.stack, now);
    } else if (was_live) {
      emptied.push_back({row.stack});
      live_.erase(old);
    }
  }
  rows_.insert_by_stack(layout::kStackTotalTable, process_, totals, counts_of);

  // As a program exits, it frees what most of its stacks hold. Then starting afresh is quicker.
  if (emptied.size() > live_.size() / 2) {
    rows_.delete_all_stacks(layout::kLiveStackTable, process_);
    live.clear();
    for (const auto& [stack, held] : live_) live.push_back({stack, held.bytes, held.blocks});
  } else {
    rows_.delete_by_stack(layout::kLiveStackTable, process_, emptied);
  }
  rows_.insert_by_stack(layout::kLiveStackTable, process_, live);
}

void StackWriter::write_resident(std::vector<ResidentStack> stacks) {
  if (!std::ranges::is_sorted(stacks)) std::ranges::sort(stacks);
  std::vector<ResidentStack> changed;
  std::ranges::set_difference(resident_, stacks, std::back_inserter(changed), {}, &ResidentStack::stack,
                              &ResidentStack::stack);
  rows_.delete_by_stack(layout::kResidentStackTable, process_, changed);
  changed.clear();
  std::ranges::set_difference(stacks, resident_, std::back_inserter(changed));
  rows_.insert_by_stack(layout::kResidentStackTable, process_, changed);
  resident_ = std::move(stacks);
}

}  // namespace memtally::capture
