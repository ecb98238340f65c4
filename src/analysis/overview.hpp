// The figures of a job as a whole.
#pragma once

#include <algorithm>
#include <span>

#include "analysis/job.hpp"

namespace memtally::analysis {

/// The highest sum of `bytes`, which has a figure for each capture, over captures that overlap in time on one
/// host. That takes their peaks to coincide.
uint64_t highest_together(const Job& job, std::span<const uint64_t> bytes);

/// All processes at once, shared pages counted once. Zero means "not recorded".
uint64_t peak_pss_bytes(const Job& job);

/// The process that a report is about: one that ran out of memory, else the one with the highest RSS. Null if
/// there is none.
const Process* main_process(std::span<const Process* const> processes);
/// For a named heap, the process in which its peak is highest.
const Process* main_process(const Selection& selection);

/// The process's breakdown of RSS nearest its peak. It is empty if no snapshot was taken.
capture::RssSnapshot rss_at_peak(const Process& process);

/// How long the process had been running at that time of the run.
inline uint64_t age_ns(const Process& process, uint64_t time_ns) {
  return time_ns - std::min(time_ns, process.start_ns);
}

inline uint64_t lifetime_ns(const Process& process) { return age_ns(process, process.end_ns); }

/// Until its exec, a forked child is only a second view of its parent.
inline bool is_fork_before_exec(const Process& process) {
  return process.forked && process.ending == capture::Ending::replaced;
}

/// The images before and after an exec are one process to a person.
size_t pid_count(std::span<const Process> processes);

}  // namespace memtally::analysis
