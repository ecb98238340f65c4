#include "analysis/work/operations.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace memtally::analysis {

std::vector<OperationRow> operation_rows(const Selection& selection) {
  std::map<std::pair<std::string_view, bool>, OperationRow> by_name;
  for (const Process* process : selection.processes) {
    for (const capture::Operation& operation : process->operations) {
      const auto [entry, is_new] =
          by_name.try_emplace({operation.name, operation.is_phase}, OperationRow{operation});
      if (is_new) continue;
      OperationRow& row = entry->second;
      row.calls += operation.calls;
      row.time_ns += operation.time_ns;
      row.self_time_ns += operation.self_time_ns;
      row.min_time_ns = std::min(row.min_time_ns, operation.min_time_ns);
      row.max_time_ns = std::max(row.max_time_ns, operation.max_time_ns);
      row.allocations += operation.allocations;
      row.allocated_bytes += operation.allocated_bytes;
    }
    for (const capture::BufferGroup& group : process->buffers.at_peak) {
      const auto maker = by_name.find({group.operation, false});
      if (maker != by_name.end() && !group.is_view && group.device.empty()) {
        maker->second.peak_buffer_bytes += group.bytes;
      }
    }
  }
  std::vector<OperationRow> rows;
  rows.reserve(by_name.size());
  for (auto& entry : by_name) rows.push_back(std::move(entry.second));
  std::ranges::stable_sort(rows, std::greater{}, &OperationRow::self_time_ns);
  return rows;
}

std::vector<OperationRow> leading_operations(const std::vector<OperationRow>& rows, size_t count) {
  std::vector<std::vector<size_t>> orders;
  for (const auto field : std::initializer_list<uint64_t OperationRow::*>{
           &OperationRow::self_time_ns, &OperationRow::allocated_bytes, &OperationRow::peak_buffer_bytes}) {
    std::vector<size_t>& order = orders.emplace_back(rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater{}, [&](size_t index) { return rows[index].*field; });
  }
  std::set<size_t> chosen;
  for (size_t place = 0; place < rows.size(); ++place) {
    for (const auto& order : orders) {
      if (chosen.size() < count) chosen.insert(order[place]);
    }
  }
  std::vector<OperationRow> leading;
  leading.reserve(chosen.size());
  for (const size_t index : chosen) leading.push_back(rows[index]);
  return leading;
}

}  // namespace memtally::analysis
