#include "analysis/overview.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace memtally::analysis {

uint64_t peak_pss_bytes(const Job& job) {
  uint64_t highest = 0;
  // The most runs overlap at the start of one of them.
  for (const Recording& starting : job.recordings) {
    const uint64_t moment = starting.run.start_unix_ns;
    uint64_t together = 0;
    for (const Recording& other : job.recordings) {
      const capture::Run& run = other.run;
      if (run.host == starting.run.host && run.start_unix_ns <= moment &&
          moment - run.start_unix_ns <= run.duration_ns) {
        together += run.peak_pss_bytes;
      }
    }
    highest = std::max(highest, together);
  }
  return highest;
}

const Process* main_process(std::span<const Process* const> processes) {
  const auto found = std::ranges::max_element(processes, {}, [](const Process* process) {
    return std::tuple(process->oom_killed, process->peak_rss_bytes, process->totals.peak_bytes);
  });
  return found == processes.end() ? nullptr : *found;
}

capture::Picture rss_at_peak(const Process& process) {
  if (process.peak_picture) return process.peak_picture->picture;
  capture::Picture picture;
  picture[capture::RssPart::untracked] = process.peak_rss_bytes;
  return picture;
}

size_t pid_count(std::span<const Process> processes) {
  return processes.size() - std::ranges::count(processes, capture::Ending::replaced, &Process::ending);
}

std::string_view ending_name(capture::Ending ending) {
  constexpr std::array<std::string_view, 6> kNames = {"running",  "exited",   "signalled",
                                                      "replaced", "vanished", "left_running"};
  return kNames[static_cast<size_t>(ending)];
}

std::string ending_text(const Process& process) {
  if (process.oom_killed) return "killed: out of memory";
  switch (process.ending) {
    case capture::Ending::exited:
      return process.exit_status ? fmt::format("exit {}", *process.exit_status) : "exited";
    case capture::Ending::signalled:
      if (const char* name = sigabbrev_np(process.signal)) return fmt::format("killed by SIG{}", name);
      return fmt::format("killed by signal {}", process.signal);
    case capture::Ending::replaced:
      return "exec";
    case capture::Ending::vanished:
      return "ended";
    default:
      return "still running";
  }
}

}  // namespace memtally::analysis
