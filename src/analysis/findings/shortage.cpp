// The findings for a job that ran out of memory, or may have.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/endings.hpp"
#include "analysis/findings/rules.hpp"
#include "analysis/memory/cgroup_parts.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/work/devices.hpp"

namespace memtally::analysis::rules {
namespace {

std::string limit_text(const Job& job, const Process& process) {
  const auto limit = job.file_of(process).run.memory_limit_bytes;
  return limit ? fmt::format(" Its cgroup allows {}.", bytes_text(*limit)) : "";
}

/// "after 2.00 s, with at least 1.00 GiB resident."
std::string last_moment_text(const Process& process) {
  return fmt::format("after {}{}.", duration_text(lifetime_ns(process)),
                     process.peak_rss_bytes > 0
                         ? fmt::format(", with at least {} resident", bytes_text(process.peak_rss_bytes))
                         : "");
}

std::string live_text(const Job& job, const Process& process) {
  const auto live = owners(Selection(job).only(process), StackMetric::leaked);
  if (live.empty()) return "";
  return fmt::format(" Of {}{} then live, {} was from {}.", about(job),
                     bytes_text(process.host.totals.leaked_bytes), bytes_text(live[0].values[0]),
                     live[0].site.text());
}

std::string shortage_remedy(const capture::Run& run) {
  const auto parts = run.cgroup ? cgroup_parts(*run.cgroup) : std::nullopt;
  if (parts && parts->shared > parts->anonymous) {
    return "Files in tmpfs, such as /dev/shm, and shared memory hold more than the processes' own memory: "
           "remove them sooner or keep them on a disk, or allow the job more memory.";
  }
  return "Make the largest owners hold less at once, or allow the job more memory.";
}

std::string cause_of_cut(const capture::Run& run) {
  const std::string sign = sign_of_shortage(run);
  if (!sign.empty()) return fmt::format(" Lack of memory is the likely cause: {}.", sign);
  if (!run.stop_reason.empty()) return fmt::format(" The reason: {}.", run.stop_reason);
  return " The capture does not show why: memtally was killed, alone or with the job, or could no longer "
         "write.";
}

Found failure_finding(std::string_view id, const Selection& one, const Heap& heap,
                      const capture::FailedRequest& failure) {
  uint64_t count = 0;
  for (const auto& each : heap.failures) count += each.is_recovered ? 0 : each.count;
  std::string evidence = fmt::format(
      "A request for {}{} failed in {}, with {}{} live.", bytes_text(failure.bytes), where_text(heap),
      site_of(one.job.stacks, failure.stack).text(), about(one), bytes_text(failure.live_bytes));
  if (count > 1) evidence += fmt::format(" In all, {} failed.", count_text(count, "request"));
  return Finding{
      id, evidence,
      failure.bytes > failure.live_bytes
          ? "The request itself is the larger part: check how its size is computed, or work in pieces."
          : "What was live left no room for it: make the largest owners hold less at once.",
      failure.bytes, true};
}

void name_limit(Finding& finding, const Job& job, const capture::LimitMet& limit,
                const capture::FailedRequest& failure) {
  using Kind = capture::LimitMet::Kind;
  const std::string user = site_of(job.stacks, limit.stack).text();
  if (limit.kind == Kind::mappings) {
    finding.evidence += fmt::format(" It had the {} mappings that vm.max_map_count allows; {} were from {}.",
                                    count_text(limit.allowed), count_text(limit.used_by_stack), user);
    finding.remedy = "Bytes are not short. Keep fewer mappings open, or raise that limit with sysctl.";
    return;
  }
  if (limit.used == 0) {
    finding.evidence +=
        fmt::format(" The kernel refuses any request above the machine's {} (vm.overcommit_memory).",
                    bytes_text(limit.allowed));
    return;
  }
  constexpr std::array kNames = {"", "address space that ulimit -v", "private memory that ulimit -d",
                                 "committed memory that vm.overcommit_memory=2"};
  finding.evidence += fmt::format(" Of the {} of {} allows, {} was in use", bytes_text(limit.allowed),
                                  kNames[static_cast<size_t>(limit.kind)], bytes_text(limit.used));
  finding.evidence += limit.used_by_stack > limit.used / 10
                          ? fmt::format("; {} was from {}.", bytes_text(limit.used_by_stack), user)
                          : ".";
  if (failure.bytes < limit.used && failure.live_bytes < limit.used / 2) {
    finding.remedy = limit.kind == Kind::overcommit
                         ? "Other processes or reservations have committed most of it: stop them, or raise "
                           "vm.overcommit_ratio."
                         : "Most of that is mapped or reserved, and not in the heap: map less or use fewer "
                           "threads, or raise the limit.";
  }
}

}  // namespace

Found out_of_memory(const Job& job, const Process& process) {
  if (!process.oom_killed) return {};
  const capture::Run& run = job.file_of(process).run;
  return Finding{
      "out-of-memory",
      "Killed for lack of memory " + last_moment_text(process) + cgroup_text(run) + live_text(job, process),
      shortage_remedy(run), process.peak_rss_bytes, true};
}

/// A kill of the whole cgroup takes memtally too, and leaves only the last commit to go by.
Found cut_off(const Job& job, const Process& process) {
  if (!is_cut_off(job, process)) return {};
  const CaptureFile& file = job.file_of(process);
  const capture::Run& run = file.run;
  // The finding about that kill says all of this.
  if (std::ranges::any_of(job.processes_of(file), &Process::oom_killed)) return {};
  std::string remedy = "The figures are those of the last commit, and memory may have risen after it.";
  if (!sign_of_shortage(run).empty()) {
    remedy = shortage_remedy(run);
  } else if (run.stop_reason.empty()) {
    remedy +=
        " Look for a kill in the kernel's log (dmesg), or in the status that the container or the scheduler "
        "gives.";
  }
  return Finding{"cut-off",
                 "Its recording was cut off " + last_moment_text(process) + cause_of_cut(run) +
                     cgroup_text(run) + live_text(job, process),
                 remedy, process.peak_rss_bytes, true};
}

Found failed_request(const Selection& one, const Process& process, const Heap& heap) {
  const capture::FailedRequest* failure = heap.device.empty() ? fatal_failure(process, heap) : nullptr;
  if (failure == nullptr) return {};
  Found found = failure_finding("failed-request", one, heap, *failure);
  if (found && heap.is_host() && process.limit_met) {
    name_limit(*found, one.job, *process.limit_met, *failure);
  } else if (found && heap.is_host()) {
    found->evidence += limit_text(one.job, process);
  }
  return found;
}

Found failed_device_request(const Selection& one, const Process& /*process*/, const Heap& heap) {
  const capture::FailedRequest* largest = largest_refusal(heap);
  if (heap.device.empty() || largest == nullptr) return {};
  return failure_finding("failed-device-request", one, heap, *largest);
}

}  // namespace memtally::analysis::rules
