#include "analysis/findings/findings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/build_tools.hpp"
#include "analysis/compare/diff.hpp"
#include "analysis/findings/rules.hpp"
#include "analysis/stacks/names.hpp"

namespace memtally::analysis {
namespace {

using namespace rules;

void keep_heavier(Found& kept, Found other) {
  if (other && (!kept || other->weight > kept->weight)) kept = std::move(other);
}

// A rule is about a process, a heap or a device. These three ask it of each that a process has.

template <Found (*rule)(const Job&, const Process&)>
Found of_process(const Selection& selection, const Process& process) {
  return selection.is_of_host() ? rule(selection.job, process) : Found();
}

template <Found (*rule)(const Selection&, const Process&, const Heap&)>
Found of_heaps(const Selection& selection, const Process& process) {
  Found found;
  for (const Heap* heap : selection.each_heap(process))
    keep_heavier(found, rule(selection.only(process, *heap), process, *heap));
  return found;
}

template <Found (*rule)(const Job&, const capture::Device&)>
Found of_devices(const Selection& selection, const Process& process) {
  Found found;
  for (const capture::Device& device : process.devices) {
    if (selection.heap.empty()) keep_heavier(found, rule(selection.job, device));
  }
  return found;
}

/// PyTorch's own error says more than the driver's refusals on the way to it.
Found device_shortage(const Selection& one, const Process& process, const Heap& heap) {
  if (Found found = cache_exhausted(one, process, heap)) return found;
  const auto is_explained = [&](const capture::GpuMemory& gpu) {
    return gpu.exhaustion && gpu.device == heap.name;
  };
  return std::ranges::any_of(process.gpus, is_explained) ? Found()
                                                         : failed_device_request(one, process, heap);
}

/// The most pressing first.
constexpr std::array kRules = {of_process<out_of_memory>,
                               of_process<cut_off>,
                               of_heaps<failed_request>,
                               of_heaps<device_shortage>,
                               of_heaps<growth>,
                               of_process<copy_on_write>,
                               of_process<reference_cycles>,
                               of_process<kept_by_allocator>,
                               of_process<padding>,
                               of_heaps<preallocated>,
                               of_devices<transfers_dominate>,
                               of_devices<tiny_copies>,
                               of_process<untracked>,
                               of_process<mapped_files>,
                               of_heaps<temporaries>,
                               of_process<buffer_misuse>};

Finding rank_stands_out(const Selection& selection, const Ranks& ranks, const Standout& standout,
                        const Suppressions& suppressions) {
  const Job& job = selection.job;
  const auto index = static_cast<size_t>(standout.figure);
  const RankRow& row = ranks.rows[standout.row];
  const Highest& odd = row.figures[index];
  const Highest& usual = ranks.rows[standout.median_row].figures[index];
  const auto stacks_of = [&](const Highest& found) {
    return figure_stacks(job, found, standout.figure, suppressions);
  };
  std::string evidence =
      fmt::format("{} stands out: {} is {}{}, against a median of {}.", row.label,
                  info(standout.figure).label, is_estimate(selection, info(standout.figure)) ? "about " : "",
                  bytes_text(odd.bytes), bytes_text(usual.bytes));
  const auto changes = changed_stacks(job.stacks, stacks_of(usual), job.stacks, stacks_of(odd));
  const auto gain =
      std::ranges::find_if(changes, [](const StackChange& change) { return change.delta() > 0; });
  if (gain != changes.end()) {
    evidence += fmt::format(" It has {}{} more from {}.", about(selection), bytes_text(gain->delta()),
                            gain->site.text());
  }
  const std::string heap =
      odd.heap == nullptr || odd.heap->is_host() ? "" : " --heap " + shell_word(odd.heap->name);
  const std::string remedy =
      ranks.kind == Workers::Kind::captures
          ? fmt::format("See all that it does differently: memtally diff {} {}{}",
                        shell_word(ranks.rows[standout.median_row].file->path), shell_word(row.file->path),
                        heap)
          : fmt::format("See it alone: memtally report {} --pid {}{}",
                        shell_word(job.file_of(*odd.process).path), odd.process->pid, heap);
  return {"rank-stands-out", evidence, remedy, odd.bytes, false, odd.process};
}

}  // namespace

std::vector<Finding> findings(const Selection& selection, const Ranks& ranks,
                              const Suppressions& suppressions) {
  const Job& job = selection.job;
  std::vector<Finding> all;
  if (ranks.standout && selection.is_whole())
    all.push_back(rank_stands_out(selection, ranks, *ranks.standout, suppressions));
  for (const auto rule : kRules) {
    Found heaviest;
    for (const Process* process : selection.processes) {
      Found found = rule(selection, *process);
      if (!found || (!found->urgent && is_build_tool(*process))) continue;
      found->process = process;
      keep_heavier(heaviest, std::move(found));
    }
    if (!heaviest) continue;
    if (selection.processes.size() > 1)
      heaviest->evidence.insert(0, process_label(job, *heaviest->process) + ": ");
    all.push_back(std::move(*heaviest));
  }
  std::stable_partition(all.begin(), all.end(), [](const Finding& finding) { return finding.urgent; });
  return all;
}

}  // namespace memtally::analysis
