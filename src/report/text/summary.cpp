#include "report/text/summary.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/growers.hpp"
#include "analysis/memory/holders.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/units.hpp"
#include "analysis/work/devices.hpp"
#include "report/printable.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {
namespace {

using analysis::bytes_text;
using analysis::count_text;
using analysis::device_peak_bytes;
using capture::Process;

std::string name_in_summary(const Process& process) {
  return analysis::program_name(process) + (process.name.empty() ? "" : " [" + process.name + "]");
}

/// "peak RSS 369 MiB: 53% freed but kept by glibc, 17% mapped files".
std::string rss_summary(const capture::Run& run, const Process& process, std::string_view about) {
  std::string line = "peak RSS " + analysis::peak_rss_text(run, process);
  if (!process.not_recorded.empty() || !process.peak_snapshot) return line;
  const uint64_t total = process.peak_snapshot->snapshot.total();
  const auto rows = analysis::rss_rows(process);
  for (size_t i = 0; i < std::min<size_t>(rows.size(), 3) && rows[i].bytes >= total / 10; ++i) {
    line += fmt::format("{} {}{} {}", i == 0 ? ":" : ",", analysis::is_heap(rows[i].part) ? about : "",
                        analysis::share_text(rows[i].bytes, total), rows[i].label);
  }
  return line;
}

std::string shortage_summary(const capture::Run& run, const Process& process, std::string_view about) {
  if (process.oom_killed) {
    return fmt::format(
        "{} (pid {}) was killed for lack of memory{}", analysis::program_name(process), process.pid,
        run.memory_limit_bytes ? "; its cgroup allows " + bytes_text(*run.memory_limit_bytes) : "");
  }
  std::string line;
  for (const capture::Heap* heap : analysis::heaps_of(process)) {
    if (heap->failures.empty()) continue;
    const capture::FailedRequest* largest =
        heap->device.empty() ? analysis::fatal_failure(process, *heap) : analysis::largest_refusal(*heap);
    if (largest == nullptr) continue;
    line = fmt::format("a request for {}{} failed, with {}{} live", bytes_text(largest->bytes),
                       analysis::where_text(*heap), heap->is_host() ? about : "",
                       bytes_text(largest->live_bytes));
  }
  return line;
}

const capture::Device* fullest_device(std::span<const Process> processes) {
  const capture::Device* fullest = nullptr;
  for (const Process& process : processes) {
    for (const capture::Device& device : process.devices) {
      if (fullest == nullptr || device_peak_bytes(device) > device_peak_bytes(*fullest)) fullest = &device;
    }
  }
  return fullest;
}

}  // namespace

std::string summary(const capture::Run& run, std::span<const Process> processes, std::string_view path) {
  std::string text;
  const auto say = [&](const std::string& line) { text += fmt::format("memtally: {}\n", printable(line)); };
  const std::string_view about = run.sample_bytes != 0 ? "about " : "";

  std::vector<const Process*> all;
  std::string shortage;
  analysis::HeapGrowth fastest;
  const Process* grower = nullptr;
  for (const Process& process : processes) {
    all.push_back(&process);
    if (shortage.empty() || process.oom_killed) shortage = shortage_summary(run, process, about);
    if (const auto growth = analysis::highest_growth(process, analysis::distinct_heaps(process));
        growth.bytes > fastest.bytes) {
      fastest = growth;
      grower = &process;
    }
  }
  if (!shortage.empty()) say(shortage);
  const Process* main = analysis::main_process(all);
  if (main != nullptr) {
    if (const size_t count = analysis::pid_count(processes); count > 1) {
      const auto together = analysis::peak_pss_text(run, processes);
      say(fmt::format("{} processes{}; the figures below are for {}", count_text(count),
                      together ? fmt::format(", with a peak of {} together", *together) : "",
                      name_in_summary(*main)));
    }
    say(rss_summary(run, *main, about));
    if (main->not_recorded.empty()) {
      const bool is_short =
          analysis::accuracy(run, *main, analysis::Evidence::heap) == analysis::Accuracy::lower_bound;
      say(fmt::format(
          "peak requested {0}{1}, {0}{2}", fmt::format("{}{}", is_short ? "at least " : "", about),
          bytes_text(main->host.totals.peak_bytes), count_text(main->host.totals.allocations, "allocation")));
    }
  }
  if (const capture::Device* device = fullest_device(processes)) {
    const auto launches = analysis::device_counter(*device, "executed_op_count");
    say(fmt::format("peak {} on {}{}", bytes_text(device_peak_bytes(*device)),
                    analysis::device_label(*device),
                    launches ? ", " + count_text(*launches, "launch", "launches") : ""));
  }
  if (grower != nullptr && fastest.bytes >= analysis::kNotableGrowthBytes) {
    say(fmt::format(
        "memory{} keeps growing by {}{} ({} so far){}", analysis::where_text(*fastest.heap),
        fastest.heap->is_host() ? about : "", rate_text(fastest), bytes_text(fastest.bytes),
        grower == main ? "" : fmt::format(" in {} (pid {})", name_in_summary(*grower), grower->pid)));
  }
  if (main != nullptr && !main->looks.kept.empty()) {
    const analysis::HolderTree tree(main->looks.kept[0]);
    const auto first = std::ranges::find_if(tree.holdings(), [](const analysis::Holding& each) {
      return each.is_users || each.kind != capture::HolderKind::held;
    });
    if (first != tree.holdings().end() && first->bytes >= tree.total_bytes() / 10)
      say(fmt::format("largest holder, with {}: {}", bytes_text(first->bytes), first->title));
  }
  if (const std::string missing = main != nullptr ? no_look_text(run, *main) : ""; !missing.empty())
    say(missing);
  constexpr size_t kMaxWarnings = 5;
  const std::vector<std::string> warnings = analysis::warnings(run, processes);
  for (size_t i = 0; i < std::min(warnings.size(), kMaxWarnings); ++i) say("warning: " + warnings[i]);
  if (warnings.size() > kMaxWarnings) say(count_text(warnings.size() - kMaxWarnings, "more warning"));
  if (!path.empty()) say("to see who owns it: memtally report " + analysis::shell_word(path));
  return text;
}

}  // namespace memtally::report
