#include "analysis/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/endings.hpp"
#include "analysis/overview.hpp"

namespace memtally::analysis {
namespace {

/// The kernel's count takes a process in only once it has ended.
std::optional<uint64_t> rss_bound(const capture::Run& run, const Process& process) {
  if (!has_ended(process)) return {};
  return process.peak_rss_is_final ? process.peak_rss_bytes : run.kernel_peak_rss_bytes;
}

/// A fork that went straight to its exec had only its parent's pages, so nothing is missing if it was never
/// polled.
bool lacks_rss(const Process& process) {
  return process.peak_rss_bytes == 0 && !is_fork_before_exec(process);
}

/// Without the collector's bound: the highest sum of the peaks of the processes that lived at one time. A
/// process that lacks its RSS is then a gap of its own.
uint64_t pss_bound(const capture::Run& run, std::span<const Process> processes) {
  if (run.peak_pss_bound_bytes) return std::max(*run.peak_pss_bound_bytes, run.peak_pss_bytes);
  std::map<uint64_t, uint64_t> changes;  // By time. A fall wraps round, and the running sum undoes that.
  for (const Process& process : processes) {
    changes[process.start_ns] += process.peak_rss_bytes;
    changes[std::max(process.start_ns, process.end_ns)] -= process.peak_rss_bytes;
  }
  uint64_t highest = run.peak_pss_bytes;
  uint64_t sum = 0;
  for (const auto& [time_ns, change] : changes) highest = std::max(highest, sum += change);
  return highest;
}

std::optional<std::string> range_text(uint64_t measured, std::optional<uint64_t> bound) {
  if (measured == 0) return {};
  if (!bound) return "at least " + bytes_text(measured);
  // A range of less than a twentieth would tell a person nothing more.
  if (*bound <= measured + std::max(measured / 20, kMeasuringNoise)) return bytes_text(measured);
  return fmt::format("{} to {}", bytes_text(measured), bytes_text(*bound));
}

/// Why the capture as a whole misses something of every kind. Empty if it does not.
std::string file_gap(const CaptureFile& file) {
  const capture::Run& run = file.run;
  if (!run.stop_reason.empty()) return "stopped before the job ended: " + run.stop_reason;
  if (!run.finished) return file.being_written ? "is still being written" : "was cut short";
  if (run.lost_events > 0) return "lost " + count_text(run.lost_events, "event");
  return file.process_count == 0 ? "has no process" : "";
}

/// Why a process that has ended lacks some of what the probe reports. Empty if it does not.
std::string probe_gap(const Process& process, Evidence evidence) {
  if (!process.not_recorded.empty()) return "was not recorded: " + process.not_recorded;
  if (!process.heap_gaps.empty()) return "was recorded only in part: " + process.heap_gaps[0];
  if (process.lost_events > 0) return "lost " + count_text(process.lost_events, "event");
  if (evidence != Evidence::device || process.device_gaps.empty()) return "";
  const capture::DeviceGap& gap = process.device_gaps[0];
  return fmt::format("used {}, which was not recorded: {}", gap.api, gap.reason);
}

void add_process_gap(const CaptureFile& file, const Process& process, Evidence evidence,
                     std::vector<Gap>& gaps) {
  const auto add = [&](std::string reason, std::optional<uint64_t> at_most = {}) {
    if (!reason.empty()) gaps.push_back({&file, &process, std::move(reason), at_most});
  };
  if (process.ending == capture::Ending::left_running) {
    add("was still running when the recording ended; a longer --linger waits for it");
  } else if (!has_ended(process)) {
    // If the capture has a gap, that says it once for all of its processes.
    if (file_gap(file).empty()) add("was not seen to end");
  } else if (evidence == Evidence::heap || evidence == Evidence::device) {
    add(probe_gap(process, evidence));
  } else if (evidence == Evidence::pss) {
    if (lacks_rss(process) && !file.run.peak_pss_bound_bytes) add("never had its RSS measured");
  } else if (lacks_rss(process)) {
    add("never had its RSS measured", file.run.kernel_peak_rss_bytes);
  } else if (!process.peak_rss_is_final && process.peak_rss_bytes > 0) {
    add("did not have its RSS measured at its end", file.run.kernel_peak_rss_bytes);
  }
}

/// The kernel may have counted a process that memtally never listed.
void add_unlisted_gap(const Job& job, const CaptureFile& file, std::vector<Gap>& gaps) {
  uint64_t seen = 0;
  for (const Process& process : job.processes_of(file)) seen = std::max(seen, process.peak_rss_bytes);
  if (const auto bound = file.run.kernel_peak_rss_bytes; bound > seen + kMeasuringNoise) {
    gaps.push_back({&file, nullptr, "has no process as large as the kernel's own count of RSS", bound});
  }
}

void add_pss_gaps(const Job& job, std::vector<Gap>& gaps) {
  std::vector<uint64_t> bounds;
  bounds.reserve(job.files.size());
  for (const CaptureFile& each : job.files) bounds.push_back(pss_bound(each.run, job.processes_of(each)));
  const uint64_t together = highest_together(job, bounds);
  for (size_t index = 0; index < bounds.size(); ++index) {
    const CaptureFile& file = job.files[index];
    if (file.run.peak_pss_bytes == 0) {
      gaps.push_back({&file, nullptr, "has no measurement of PSS",
                      bounds[index] > 0 ? std::optional(together) : std::nullopt});
    } else if (bounds[index] > file.run.peak_pss_bytes) {
      gaps.push_back({&file, nullptr, "may have missed the peak between two measurements of PSS", together});
    }
  }
}

/// The highest figure that was measured, for the kinds of evidence whose gaps can have bounds.
std::optional<uint64_t> measured_bytes(const Selection& selection, Evidence evidence) {
  if (evidence == Evidence::pss) return peak_pss_bytes(selection.job);
  if (evidence != Evidence::rss) return {};
  uint64_t highest = 0;
  for (const Process* process : selection.processes) highest = std::max(highest, process->peak_rss_bytes);
  return highest;
}

}  // namespace

Accuracy accuracy(const capture::Run& run, const Process& process, Evidence evidence) {
  if (evidence == Evidence::rss) {
    if (process.peak_rss_bytes == 0) return Accuracy::not_recorded;
    const auto bound = rss_bound(run, process);
    return bound && *bound <= process.peak_rss_bytes + kMeasuringNoise ? Accuracy::exact
                                                                       : Accuracy::lower_bound;
  }
  if (!process.not_recorded.empty()) return Accuracy::not_recorded;
  if (evidence == Evidence::device && process.devices.empty() && !process.device_gaps.empty())
    return Accuracy::not_recorded;
  // A kill for lack of memory may have taken the collector first, and been added to the capture afterwards.
  if (process.oom_killed && !run.finished) return Accuracy::lower_bound;
  if (!has_ended(process) || !probe_gap(process, evidence).empty()) return Accuracy::lower_bound;
  return evidence == Evidence::heap && run.sample_bytes != 0 ? Accuracy::estimated : Accuracy::exact;
}

Evidence heap_evidence(const Selection& selection) {
  // A pool on a device is reported by its runtime, and needs no recording of the driver.
  const auto is_device = [&](const Process* each) { return is_whole_device(selection.heap_of(*each)); };
  return std::ranges::any_of(selection.processes, is_device) ? Evidence::device : Evidence::heap;
}

Coverage coverage(const Selection& selection, Evidence evidence) {
  const Job& job = selection.job;
  Coverage result;
  std::vector<Gap>& gaps = result.gaps;
  for (const CaptureFile& file : job.files) {
    if (std::string reason = file_gap(file); !reason.empty())
      gaps.push_back({&file, nullptr, std::move(reason)});
  }
  bool has_figure = false;
  for (const Process* process : selection.processes) {
    const CaptureFile& file = job.file_of(*process);
    add_process_gap(file, *process, evidence, gaps);
    has_figure = has_figure || accuracy(file.run, *process, evidence) != Accuracy::not_recorded;
  }
  if (evidence == Evidence::pss) add_pss_gaps(job, gaps);
  if (evidence == Evidence::rss) {
    for (const CaptureFile& file : job.files) add_unlisted_gap(job, file, gaps);
  }

  bool is_short = !gaps.empty();
  if (const auto measured = measured_bytes(selection, evidence)) {
    has_figure = *measured > 0;
    std::erase_if(gaps, [&](const Gap& gap) { return gap.at_most_bytes && *gap.at_most_bytes <= *measured; });
    uint64_t most = *measured;
    for (const Gap& gap : gaps) most = std::max(most, gap.at_most_bytes.value_or(UINT64_MAX));
    if (most != UINT64_MAX && most > 0) result.at_most_bytes = most;
    is_short = most > *measured + kMeasuringNoise;
  }
  result.accuracy = !has_figure                                            ? Accuracy::not_recorded
                    : is_short                                             ? Accuracy::lower_bound
                    : evidence == Evidence::heap && selection.is_sampled() ? Accuracy::estimated
                                                                           : Accuracy::exact;
  return result;
}

std::string gap_text(const Job& job, const Gap& gap) {
  return fmt::format("{} {}{}", gap.process != nullptr ? process_label(job, *gap.process) : gap.file->path,
                     gap.reason,
                     gap.at_most_bytes ? fmt::format(" (up to {})", bytes_text(*gap.at_most_bytes)) : "");
}

std::string peak_rss_text(const capture::Run& run, const Process& process, std::string_view at_least) {
  const Accuracy known = accuracy(run, process, Evidence::rss);
  if (known == Accuracy::not_recorded) return "not recorded";
  return std::string(known == Accuracy::lower_bound ? at_least : "") + bytes_text(process.peak_rss_bytes);
}

std::optional<std::string> peak_pss_text(const Job& job) {
  return range_text(peak_pss_bytes(job), coverage(Selection(job), Evidence::pss).at_most_bytes);
}

std::optional<std::string> peak_pss_text(const capture::Run& run, std::span<const Process> processes) {
  const bool is_bounded = run.stop_reason.empty() && std::ranges::all_of(processes, has_ended) &&
                          (run.peak_pss_bound_bytes || std::ranges::none_of(processes, lacks_rss));
  return range_text(run.peak_pss_bytes, is_bounded ? std::optional(pss_bound(run, processes)) : std::nullopt);
}

bool is_complete(const Job& job) {
  const auto whole = [](const CaptureFile& each) {
    return each.run.finished && each.run.lost_events == 0 && each.run.stop_reason.empty();
  };
  return std::ranges::all_of(job.files, whole) &&
         std::ranges::all_of(job.processes, [](const Process& process) {
           return process.lost_events == 0 && process.lost_device_events == 0;
         });
}

bool is_recorded(const Job& job) {
  const Process* main = main_process(Selection(job));
  return main == nullptr || main->not_recorded.empty();
}

}  // namespace memtally::analysis
