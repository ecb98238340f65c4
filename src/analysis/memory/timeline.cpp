#include "analysis/memory/timeline.hpp"

#include <algorithm>

namespace memtally::analysis {

uint64_t clock_offset_ns(const Job& job, const Process& process) {
  const uint64_t start = job.file_of(process).run.start_unix_ns;
  uint64_t first = start;
  for (const CaptureFile& file : job.files) first = std::min(first, file.run.start_unix_ns);
  return start - first;
}

std::vector<uint64_t> site_history(const Job& job, const Grower& grower) {
  const capture::History& history =
      grower.bytes_per_step ? grower.heap->step_history : grower.heap->time_history;
  std::vector<uint64_t> sums(history.window_ends.size());
  for (const capture::History::Series& series : history.series) {
    if (measured_text(series.kind) != measured_text(grower.kind) ||
        site_of(job.stacks, series.stack).frames != grower.site.frames) {
      continue;
    }
    for (size_t i = 0; i < std::min(sums.size(), series.bytes.size()); ++i) sums[i] += series.bytes[i];
  }
  return sums;
}

}  // namespace memtally::analysis
