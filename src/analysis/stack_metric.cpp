#include "analysis/stack_metric.hpp"

#include <algorithm>

#include "analysis/memory/growth.hpp"
#include "analysis/memory/live.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

void for_each_value(const Job& job, const Process& process, const Heap& chosen, StackMetric metric,
                    auto add) {
  const auto heap = [&](uint64_t capture::HeapTotals::*field) {
    for (const auto& row : chosen.stacks) add(row.stack, row.totals.*field);
  };
  const auto column = [&](const auto& rows, auto field) {
    for (const auto& row : rows) add(row.stack, row.*field);
  };
  const auto devices = [&](uint64_t capture::DeviceStack::*field) {
    for (const auto& device : process.devices) column(device.stacks, field);
  };
  switch (metric) {
    case StackMetric::allocations:
      return heap(&capture::HeapTotals::allocations);
    case StackMetric::allocated:
      return heap(&capture::HeapTotals::allocated_bytes);
    case StackMetric::peak:
      return heap(&capture::HeapTotals::peak_bytes);
    case StackMetric::leaked:
      return heap(&capture::HeapTotals::leaked_bytes);
    case StackMetric::live:
      return column(heap_span(job, process, chosen).gained(), &StackValue::value);
    case StackMetric::temporary:
      return heap(&capture::HeapTotals::temporary);
    case StackMetric::resident:
      if (process.peak_snapshot)
        column(process.peak_snapshot->stacks, &capture::ResidentStack::resident_bytes);
      return;
    case StackMetric::growth:
      return column(find_growth(process, chosen), &Growth::bytes);
    case StackMetric::op_time:
      return column(process.operation_time, &StackValue::value);
    case StackMetric::device_peak:
      for (const auto& device : process.devices) {
        for (const auto& row : heap_of(process, device).stacks) add(row.stack, row.totals.peak_bytes);
      }
      return;
    case StackMetric::device_time:
      return devices(&capture::DeviceStack::time_ns);
    case StackMetric::transferred:
      return devices(&capture::DeviceStack::transferred_bytes);
  }
}

/// Sorts by stack, and sums the entries of each.
void combine(std::vector<StackValue>& values) {
  if (!std::ranges::is_sorted(values, {}, &StackValue::stack))
    std::ranges::sort(values, {}, &StackValue::stack);
  size_t kept = 0;
  for (const StackValue& entry : values) {
    if (kept > 0 && values[kept - 1].stack == entry.stack) {
      values[kept - 1].value += entry.value;
    } else {
      values[kept++] = entry;
    }
  }
  values.resize(kept);
}

}  // namespace

bool has_metric(const Selection& selection, StackMetric metric) {
  if (selection.job.span) return metric == StackMetric::live;
  const auto has_history = [&](const Process* each) { return selection.heap_of(*each).has_history; };
  if (metric == StackMetric::growth || metric == StackMetric::temporary)
    return std::ranges::all_of(selection.processes, has_history);
  return selection.is_of_host() || is_of_any_heap(metric);
}

std::vector<StackMetricInfo> metrics_of(const Selection& selection) {
  std::vector<StackMetricInfo> all(kStackMetrics.begin(), kStackMetrics.end());
  std::erase_if(all, [&](const StackMetricInfo& each) {
    return !has_metric(selection, each.metric) || (each.metric == StackMetric::live && !selection.job.span);
  });
  return all;
}

bool is_estimate(const Selection& selection, StackMetric metric) {
  return metric == StackMetric::resident ? selection.job.is_sampled()
                                         : is_of_any_heap(metric) && selection.is_sampled();
}

std::vector<StackValue> stack_values(const Selection& selection, StackMetric metric) {
  std::vector<StackValue> values;
  size_t combined = 1 << 16;
  for (const Process* process : selection.processes) {
    for_each_value(selection.job, *process, selection.heap_of(*process), metric,
                   [&](StackId stack, uint64_t value) {
                     if (value != 0) values.push_back({stack, value});
                   });
    // Ranks repeat each other's stacks, so this keeps the list near the size of one.
    if (values.size() > 2 * combined) {
      combine(values);
      combined = std::max(combined, values.size());
    }
  }
  combine(values);
  return values;
}

capture::HeapTotals folded_totals(const Job& job, const Heap& heap) {
  capture::HeapTotals sum;
  for (const auto& [stack, totals] : heap.stacks) {
    if (job.stacks.is_folded(stack)) sum += totals;
  }
  return sum;
}

std::string value_text(Unit unit, double value) {
  if (unit == Unit::count) return number_text(value);
  return unit == Unit::bytes ? bytes_text(value) : duration_text(value);
}

uint64_t total_of(std::span<const StackValue> values) {
  uint64_t total = 0;
  for (const StackValue& entry : values) total += entry.value;
  return total;
}

}  // namespace memtally::analysis
