#include "analysis/compare/figures.hpp"

#include "analysis/work/devices.hpp"
#include "analysis/memory/growers.hpp"

namespace memtally::analysis {
namespace {

uint64_t figure_of(const Job& job, const Process& process, Figure figure, const Suppressions& suppressions) {
  switch (figure) {
    case Figure::rss:
      return process.peak_rss_bytes;
    case Figure::peak:
      return process.totals.peak_bytes;
    case Figure::growth:
      return total_growth(process).bytes;
    case Figure::leaked:
      return find_leaks(job, process, suppressions).total_bytes;
    case Figure::device_peak:
      break;
  }
  return device_peak_bytes(process);
}

}  // namespace

Highest highest(const Selection& selection, Figure figure, const Suppressions& suppressions) {
  Highest found;
  for (const Process* process : selection.processes) {
    const uint64_t bytes =
        counts_for(*process, figure) ? figure_of(selection.job, *process, figure, suppressions) : 0;
    if (found.process == nullptr || bytes > found.bytes) found = {bytes, process};
  }
  return found;
}

std::vector<StackValue> figure_stacks(const Job& job, const Process& process, Figure figure,
                                      const Suppressions& suppressions) {
  if (figure == Figure::leaked) return find_leaks(job, process, suppressions).bytes;
  return stack_values(Selection(job, process), info(figure).metric);
}

}  // namespace memtally::analysis
