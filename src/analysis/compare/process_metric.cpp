#include "analysis/compare/process_metric.hpp"

#include "analysis/memory/growers.hpp"
#include "analysis/memory/live.hpp"
#include "analysis/work/devices.hpp"

namespace memtally::analysis {
namespace {

void keep_higher(Highest& kept, const Highest& other) {
  const uint64_t most = std::max(kept.at_most_bytes, other.at_most_bytes);
  if (kept.process == nullptr || other.bytes > kept.bytes) kept = other;
  kept.at_most_bytes = most;
}

Highest figure_in_span(const Job& job, const Process& process, const Heap& heap, ProcessMetric figure) {
  const auto peak_of = [&](const Heap& each) -> Highest {
    const SpanPeak peak = heap_span(job, process, each).peak;
    return {peak.at_least, &process, &each, peak.at_most};
  };
  if (figure == ProcessMetric::peak) return peak_of(heap);
  if (figure == ProcessMetric::leaked)
    return {total_of(heap_span(job, process, heap).gained()), &process, &heap};
  if (figure == ProcessMetric::rss) {
    const SpanPeak rss = rss_in_span(job, process);
    return {rss.at_least, &process, nullptr, rss.at_most};
  }
  Highest highest{0, &process};
  for (const Heap& each : process.named_heaps) {
    if (figure == ProcessMetric::device_peak && !each.device.empty()) keep_higher(highest, peak_of(each));
  }
  return highest;
}

Highest figure_of(const Selection& selection, const Process& process, ProcessMetric figure,
                  const Suppressions& suppressions) {
  const Heap& heap = selection.heap_of(process);
  if (selection.job.span) return figure_in_span(selection.job, process, heap, figure);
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
    keep_higher(found, figure_of(selection, *process, figure, suppressions));
  }
  return found;
}

std::vector<StackValue> figure_stacks(const Job& job, const Highest& found, ProcessMetric figure,
                                      const Suppressions& suppressions) {
  if (found.process == nullptr || found.bytes == 0) return {};
  if (job.span) {
    if (found.heap == nullptr) return {};
    return figure == ProcessMetric::leaked ? heap_span(job, *found.process, *found.heap).gained()
                                           : fullest_in_span(job, *found.process, *found.heap);
  }
  if (figure == ProcessMetric::leaked)
    return find_leaks(job, *found.process, *found.heap, suppressions).bytes;
  const bool is_one_device = figure == ProcessMetric::device_peak && found.heap != nullptr;
  const StackMetric metric = is_one_device ? StackMetric::peak : info(figure).metric;
  return stack_values({job, {found.process}, found.heap != nullptr ? found.heap->name : ""}, metric);
}

}  // namespace memtally::analysis
