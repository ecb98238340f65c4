#include "collect/stack_ledger.hpp"

namespace memtally::collect {

Row StackLedger::row_of(core::StackId stack) {
  uint32_t& number =
      row_numbers_[core::index_of(stack) / kStacksPerPage][core::index_of(stack) % kStacksPerPage];
  if (number == 0) {
    // The program may be waiting while rows are moved, and spare room is not resident.
    if (rows_.size() == rows_.capacity()) {
      rows_.reserve(8 * rows_.size());
      reported_.reserve(rows_.capacity());
    }
    rows_.emplace_back();
    stacks_.push_back(stack);
    reported_.emplace_back();
    number = static_cast<uint32_t>(rows_.size());
  }
  return static_cast<Row>(number - 1);
}

void StackLedger::replace(Row old_row, Amount old_amount, bool is_temporary, Row row, Amount amount,
                          uint64_t calls) {
  const uint64_t row_low = rows_[index_of(old_row)].low_bytes;
  const uint64_t total_low = recent_low_;
  debit(old_row, old_amount, is_temporary);
  credit(row, amount, calls);
  rows_[index_of(old_row)].low_bytes = std::min(row_low, live_bytes(old_row));
  recent_low_ = std::min(total_low, live_bytes_);
}

void StackLedger::make_notable(Row row) {
  rows_[index_of(row)].notable_from = UINT64_MAX;
  notable_.push_back(row);
}

capture::HeapTotals StackLedger::take_changes(std::vector<capture::StackTotals>& changed) {
  capture::HeapTotals sum;
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Totals& row = rows_[i];
    const capture::HeapTotals totals{
        .allocations = row.allocations,
        .allocated_bytes = row.allocated_bytes,
        .peak_bytes = row.peak_stamp == peak_number_ ? row.bytes_at_peak : row.live_bytes,
        .leaked_bytes = row.live_bytes,
        .temporary = row.temporary,
        .leaked_blocks = row.live_blocks};
    sum.allocations += totals.allocations;
    sum.allocated_bytes += totals.allocated_bytes;
    sum.peak_bytes += totals.peak_bytes;
    sum.leaked_bytes += totals.leaked_bytes;
    sum.temporary += totals.temporary;
    sum.leaked_blocks += totals.leaked_blocks;
    if (std::exchange(reported_[i], totals) != totals) changed.push_back({stacks_[i], totals});
  }
  return sum;
}

}  // namespace memtally::collect
