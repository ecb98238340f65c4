#include "analysis/compare/process_metric.hpp"

#include "analysis/memory/growers.hpp"
#include "analysis/work/devices.hpp"

namespace memtally::analysis {
namespace {

uint64_t figure_of(const Job& job, const Process& process, ProcessMetric figure,
                   const Suppressions& suppressions) {
  switch (figure) {
    case ProcessMetric::rss:
      return process.peak_rss_bytes;
    case ProcessMetric::peak:
      return process.totals.peak_bytes;
    case ProcessMetric::growth:
      return total_growth(process).bytes;
    case ProcessMetric::leaked:
      return find_leaks(job, process, suppressions).total_bytes;
    case ProcessMetric::device_peak:
      break;
  }
  return device_peak_bytes(process);
}

}  // namespace

Highest highest(const Selection& selection, ProcessMetric figure, const Suppressions& suppressions) {
  Highest found;
  for (const Process* process : selection.processes) {
    const uint64_t bytes =
        counts_for(*process, figure) ? figure_of(selection.job, *process, figure, suppressions) : 0;
    if (found.process == nullptr || bytes > found.bytes) found = {bytes, process};
  }
  return found;
}

std::vector<StackValue> figure_stacks(const Job& job, const Process& process, ProcessMetric figure,
                                      const Suppressions& suppressions) {
  if (figure == ProcessMetric::leaked) return find_leaks(job, process, suppressions).bytes;
  return stack_values(Selection(job, process), info(figure).metric);
}

}  // namespace memtally::analysis
