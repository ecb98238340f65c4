#include "analysis/compare/process_metric.hpp"

#include "analysis/memory/growers.hpp"
#include "analysis/work/devices.hpp"

namespace memtally::analysis {
namespace {

Highest figure_of(const Selection& selection, const Process& process, ProcessMetric figure,
                  const Suppressions& suppressions) {
  const Heap& heap = selection.heap_of(process);
  switch (figure) {
    case ProcessMetric::rss:
      return {process.peak_rss_bytes, &process};
    case ProcessMetric::peak:
      return {heap.totals.peak_bytes, &process, &heap};
    case ProcessMetric::growth: {
      const HeapGrowth growth = highest_growth(process, selection.each_heap(process));
      return {growth.bytes, &process, growth.heap};
    }
    case ProcessMetric::leaked:
      if (!counts_for(process, figure)) return {0, &process, &heap};
      return {find_leaks(selection.job, process, heap, suppressions).total_bytes, &process, &heap};
    case ProcessMetric::device_peak:
      break;
  }
  // A pool can lie on a device of which nothing else is known.
  Highest highest{device_peak_bytes(process), &process};
  for (const Heap& each : process.named_heaps) {
    if (!each.device.empty() && each.totals.peak_bytes > (highest.heap != nullptr ? highest.bytes : 0)) {
      highest = {std::max(highest.bytes, each.totals.peak_bytes), &process, &each};
    }
  }
  return highest;
}

}  // namespace

Highest highest(const Selection& selection, ProcessMetric figure, const Suppressions& suppressions) {
  Highest found;
  for (const Process* process : selection.processes) {
    const Highest own = figure_of(selection, *process, figure, suppressions);
    if (found.process == nullptr || own.bytes > found.bytes) found = own;
  }
  return found;
}

std::vector<StackValue> figure_stacks(const Job& job, const Highest& found, ProcessMetric figure,
                                      const Suppressions& suppressions) {
  if (found.process == nullptr || found.bytes == 0) return {};
  if (figure == ProcessMetric::leaked)
    return find_leaks(job, *found.process, *found.heap, suppressions).bytes;
  const bool is_one_device = figure == ProcessMetric::device_peak && found.heap != nullptr;
  const StackMetric metric = is_one_device ? StackMetric::peak : info(figure).metric;
  return stack_values({job, {found.process}, found.heap != nullptr ? found.heap->name : ""}, metric);
}

}  // namespace memtally::analysis
