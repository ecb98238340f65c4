#include "analysis/overview.hpp"

#include <algorithm>
#include <tuple>
#include <vector>

namespace memtally::analysis {

uint64_t highest_together(const Job& job, std::span<const uint64_t> bytes) {
  uint64_t highest = 0;
  // The most runs overlap at the start of one of them.
  for (const CaptureFile& starting : job.files) {
    const uint64_t moment = starting.run.start_unix_ns;
    uint64_t together = 0;
    for (size_t other = 0; other < job.files.size(); ++other) {
      const capture::Run& run = job.files[other].run;
      if (run.host == starting.run.host && run.start_unix_ns <= moment &&
          moment - run.start_unix_ns <= run.duration_ns) {
        together += bytes[other];
      }
    }
    highest = std::max(highest, together);
  }
  return highest;
}

uint64_t peak_pss_bytes(const Job& job) {
  std::vector<uint64_t> peaks;
  peaks.reserve(job.files.size());
  for (const CaptureFile& file : job.files) peaks.push_back(file.run.peak_pss_bytes);
  return highest_together(job, peaks);
}

const Process* main_process(std::span<const Process* const> processes) {
  const auto found = std::ranges::max_element(processes, {}, [](const Process* process) {
    return std::tuple(process->oom_killed, process->peak_rss_bytes, process->host.totals.peak_bytes);
  });
  return found == processes.end() ? nullptr : *found;
}

const Process* main_process(const Selection& selection) {
  if (selection.is_of_host() || selection.processes.empty()) return main_process(selection.processes);
  return std::ranges::max(selection.processes, {},
                          [&](const Process* each) { return selection.heap_of(*each).totals.peak_bytes; });
}

capture::RssSnapshot rss_at_peak(const Process& process) {
  return process.peak_snapshot ? process.peak_snapshot->snapshot : capture::RssSnapshot();
}

size_t pid_count(std::span<const Process> processes) {
  return processes.size() - std::ranges::count(processes, capture::Ending::replaced, &Process::ending);
}

}  // namespace memtally::analysis
