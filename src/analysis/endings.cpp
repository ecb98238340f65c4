#include "analysis/endings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

namespace memtally::analysis {
namespace {

/// What a process gets for a fault of its own, or for passing a limit.
constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE,
                                      SIGTRAP, SIGSYS, SIGXCPU, SIGXFSZ};

bool has_crashed(const Process& process) { return std::ranges::count(kCrashSignals, process.signal) > 0; }

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

/// The last image of the process that `memtally run` started. Null if there is none.
const Process* started_program(const Job& job, const CaptureFile& file) {
  const auto all = job.processes_of(file);
  const auto found = std::ranges::find_if(all, [&](const Process& each) {
    return each.pid == all[0].pid && each.ending != capture::Ending::replaced;
  });
  return found != all.end() ? &*found : nullptr;
}

/// Empty for a process that ended well, or that was not seen to end.
std::string bad_ending(const Process& process) {
  if (process.oom_killed) return "was killed for lack of memory";
  if (process.ending == capture::Ending::signalled)
    return (has_crashed(process) ? "crashed with " : "was killed by ") + signal_name(process.signal);
  const int status = process.exit_status.value_or(0);
  return status == 0 ? "" : fmt::format("exited with status {}", status);
}

}  // namespace

bool ended_early(const Job& job, const Process& process) {
  if (process.oom_killed || has_crashed(process)) return true;
  if (process.signal != SIGKILL) return false;
  const Process* program = started_program(job, job.file_of(process));
  return program == nullptr || program->exit_status != 0;
}

bool is_running(const Job& job, const Process& process) {
  return process.ending == capture::Ending::running && job.file_of(process).being_written;
}

bool is_cut_off(const Job& job, const Process& process) {
  return process.ending == capture::Ending::running && !is_running(job, process);
}

std::string_view ending_name(const Job& job, const Process& process) {
  constexpr std::array<std::string_view, 7> kNames = {"running",  "exited",       "signalled", "replaced",
                                                      "vanished", "left_running", "detached"};
  return is_cut_off(job, process) ? "cut_off" : kNames[static_cast<size_t>(process.ending)];
}

std::string ending_text(const Job& job, const Process& process) {
  if (process.oom_killed) return "killed: out of memory";
  switch (process.ending) {
    case capture::Ending::exited:
      return process.exit_status ? fmt::format("exit {}", *process.exit_status) : "exited";
    case capture::Ending::signalled:
      return "killed by " + signal_name(process.signal);
    case capture::Ending::replaced:
      return "exec";
    case capture::Ending::vanished:
      return "ended";
    case capture::Ending::left_running:
      return "left running";
    case capture::Ending::detached:
      return "detached";
    case capture::Ending::running:
      break;
  }
  return is_cut_off(job, process) ? "cut off" : "still running";
}

std::vector<Gap> early_ends(const Selection& selection) {
  std::vector<Gap> gaps;
  for (const Process* process : selection.processes) {
    if (!ended_early(selection.job, *process)) continue;
    gaps.push_back(
        {&selection.job.file_of(*process), process, bad_ending(*process) + ", so it did not run to its end"});
  }
  return gaps;
}

std::vector<Gap> bad_endings(const Job& job) {
  std::vector<Gap> endings;
  for (const CaptureFile& file : job.files) {
    const Process* program = started_program(job, file);
    for (const Process& process : job.processes_of(file)) {
      if (&process != program && !ended_early(job, process)) continue;
      if (const std::string how = bad_ending(process); !how.empty())
        endings.push_back({&file, &process, how});
    }
  }
  return endings;
}

const capture::FailedRequest* fatal_failure(const Process& process, const Heap& heap) {
  const bool was_told_to_stop =
      process.signal == SIGTERM || process.signal == SIGINT || process.signal == SIGHUP;
  if (process.exit_status.value_or(0) == 0 || was_told_to_stop) return nullptr;
  uint64_t last_ns = 0;
  for (const capture::FailedRequest& failure : heap.failures) last_ns = std::max(last_ns, failure.time_ns);
  const capture::FailedRequest* largest = nullptr;
  for (const capture::FailedRequest& failure : heap.failures) {
    if (failure.time_ns + capture::kFailuresTogetherNs < last_ns) continue;
    const bool was_met =
        heap.peak_time_ns > failure.time_ns &&
        heap.totals.peak_bytes - std::min(heap.totals.peak_bytes, failure.live_bytes) >= failure.bytes &&
        !(process.limit_met && process.limit_met->kind == capture::LimitMet::Kind::mappings);
    if (!was_met && (largest == nullptr || failure.bytes > largest->bytes)) largest = &failure;
  }
  return largest;
}

}  // namespace memtally::analysis
