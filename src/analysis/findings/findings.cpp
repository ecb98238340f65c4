#include "analysis/findings/findings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/compare/diff.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/cgroup_parts.hpp"
#include "analysis/memory/growers.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/units.hpp"
#include "analysis/work/devices.hpp"

namespace memtally::analysis {
namespace {

using capture::RssPart;
using Found = std::optional<Finding>;

// Less than these is not worth a person's time.
constexpr uint64_t kNotablePartBytes = 32 * kMiB;
constexpr uint64_t kNotableTemporaries = 100'000;
constexpr uint64_t kNotableTransferNs = 10'000'000;
constexpr uint64_t kNotableCopies = 1000;
constexpr uint64_t kTinyCopyBytes = 16 << 10;

/// For a job or a selection.
std::string_view about(const auto& figures) { return figures.is_sampled() ? "about " : ""; }

std::string limit_text(const Job& job, const Process& process) {
  const auto limit = job.file_of(process).run.memory_limit_bytes;
  return limit ? fmt::format(" Its cgroup allows {}.", bytes_text(*limit)) : "";
}

/// The bytes of a part of RSS if they are notable and at least one in `parts` of the whole, else zero.
uint64_t notable_part(const Process& process, RssPart part, uint64_t parts) {
  if (!process.peak_snapshot || !process.not_recorded.empty()) return 0;
  const capture::RssSnapshot& snapshot = process.peak_snapshot->snapshot;
  return snapshot[part] >= std::max(kNotablePartBytes, snapshot.total() / parts) ? snapshot[part] : 0;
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

Found out_of_memory(const Job& job, const Process& process) {
  if (!process.oom_killed) return {};
  const capture::Run& run = job.file_of(process).run;
  return Finding{
      "out-of-memory",
      "Killed for lack of memory " + last_moment_text(process) + cgroup_text(run) + live_text(job, process),
      shortage_remedy(run), process.peak_rss_bytes, true};
}

std::string cause_of_cut(const capture::Run& run) {
  const std::string sign = sign_of_shortage(run);
  if (!sign.empty()) return fmt::format(" Lack of memory is the likely cause: {}.", sign);
  if (!run.stop_reason.empty()) return fmt::format(" The reason: {}.", run.stop_reason);
  return " The capture does not show why: memtally was killed, alone or with the job, or could no longer "
         "write.";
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

Found largest_failure(std::string_view id, const Selection& one, const Heap& heap) {
  const auto largest = std::ranges::max_element(heap.failures, {}, &capture::FailedRequest::bytes);
  if (largest == heap.failures.end()) return {};
  uint64_t count = 0;
  for (const auto& failure : heap.failures) count += failure.count;
  std::string evidence = fmt::format(
      "A request for {}{} failed in {}, with {}{} live.", bytes_text(largest->bytes), where_text(heap),
      site_of(one.job.stacks, largest->stack).text(), about(one), bytes_text(largest->live_bytes));
  if (count > 1) evidence += fmt::format(" In all, {} failed.", count_text(count, "request"));
  return Finding{
      id, evidence,
      largest->bytes > largest->live_bytes
          ? "The request itself is the larger part: check how its size is computed, or work in pieces."
          : "What was live left no room for it: make the largest owners hold less at once.",
      largest->bytes, true};
}

Found failed_request(const Selection& one, const Process& process, const Heap& heap) {
  Found found = heap.device.empty() ? largest_failure("failed-request", one, heap) : Found();
  if (found && heap.is_host()) found->evidence += limit_text(one.job, process);
  if (found && process.exit_status == 0) found->evidence += " The program went on, and ended well.";
  return found;
}

Found failed_device_request(const Selection& one, const Process& /*process*/, const Heap& heap) {
  return heap.device.empty() ? Found() : largest_failure("failed-device-request", one, heap);
}

std::string_view growth_remedy(const Job& job, StackId stack) {
  const auto passes = [frames = job.stacks.frames(stack)](std::string_view part) {
    return std::ranges::any_of(frames, [&](const Symbol* frame) {
      return contains(frame->module, part) || contains(frame->file, part);
    });
  };
  if (passes("/torch/") || passes("/libtorch")) {
    return "Something keeps these tensors. One with gradients holds its whole graph: keep its .item() or "
           ".detach().";
  }
  if (passes("/numpy/")) {
    return "Something keeps these arrays. A slice holds its whole array: keep its .copy(), or keep fewer.";
  }
  return "Something keeps what that code allocates: free it after use, or bound the list or cache that holds "
         "it.";
}

Found growth(const Selection& one, const Process& process, const Heap& heap) {
  const Job& job = one.job;
  const Growth total = total_growth(process, heap);
  if (total.bytes < kNotableGrowthBytes) return {};
  const Grower first = growers(one).front();
  std::string source =
      fmt::format("{} from {}", first.bytes == total.bytes ? "all" : share_text(first.bytes, total.bytes),
                  first.site.text());
  if (const Symbol* caller = common_caller(job.stacks, process, heap);
      caller != nullptr && first.bytes < total.bytes - total.bytes / 20) {
    source = fmt::format("under {}; {} is from {}", caller->text(), share_text(first.bytes, total.bytes),
                         first.site.head());
  }
  return Finding{"growth",
                 fmt::format("Memory{} keeps growing by {}{} ({} so far), {}.", where_text(heap), about(one),
                             rate_text(total), bytes_text(total.bytes), source),
                 std::string(growth_remedy(job, first.stack)), total.bytes};
}

std::string_view release_remedy(std::string_view allocator) {
  if (allocator == "glibc") {
    return "Call malloc_trim(0) after freeing much, or trade some speed for it with "
           "MALLOC_MMAP_THRESHOLD_=65536.";
  }
  if (allocator == "jemalloc") return "Trade some speed for it with MALLOC_CONF=dirty_decay_ms:0.";
  if (allocator == "tcmalloc") return "Trade some speed for it with TCMALLOC_AGGRESSIVE_DECOMMIT=true.";
  if (allocator == "mimalloc") {
    return "Trade some speed for it with MIMALLOC_PURGE_DELAY=0 (before version 2.1, "
           "MIMALLOC_DECOMMIT_DELAY=0).";
  }
  return "Reuse blocks of the same size, so that fewer lie free.";
}

Found kept_by_allocator(const Job& job, const Process& process) {
  const uint64_t bytes = notable_part(process, RssPart::heap_free, 7);
  const uint64_t total = rss_at_peak(process).total();
  const uint64_t avoidable = bytes > 0 ? avoidable_free_bytes(process) : 0;
  if (avoidable < std::max(kNotablePartBytes, total / 7)) return {};
  std::string evidence =
      fmt::format("{}{} is {}: {} of peak RSS.", job.is_sampled() ? "About " : "", bytes_text(bytes),
                  rss_label(RssPart::heap_free, process), share_text(bytes, total));
  if (avoidable < bytes - bytes / 10) {
    evidence += fmt::format(" Giving it back would lower the peak by {} at most.", bytes_text(avoidable));
  }
  return Finding{
      "kept-by-allocator", evidence,
      fmt::format("{} Only whole pages can go: what stays is padding, or gaps between live blocks.",
                  release_remedy(process.allocator)),
      avoidable};
}

Found padding(const Job& job, const Process& process) {
  const uint64_t free = notable_part(process, RssPart::heap_free, 7);
  if (free == 0) return {};
  const std::vector<StackValue> stacks = padding_bytes(process);
  const uint64_t bytes = std::min(free, total_of(stacks));
  const uint64_t total = rss_at_peak(process).total();
  if (bytes < std::max(kNotablePartBytes, total / 7)) return {};
  return Finding{
      "padding",
      fmt::format("About {} of what shows as {} is padding around small live blocks: {} of peak RSS. "
                  "The largest share is for {}.",
                  bytes_text(bytes), rss_label(RssPart::heap_free, process), share_text(bytes, total),
                  owners(job.stacks, {stacks})[0].site.text()),
      "Use fewer and larger blocks: an array in place of a node for each item, or a pool.", bytes};
}

Found mapped_files(const Job& /*job*/, const Process& process) {
  const uint64_t bytes = notable_part(process, RssPart::mapped_files, 3);
  if (bytes == 0) return {};
  const auto rows = rss_rows(process);
  const auto& files = std::ranges::find(rows, RssPart::mapped_files, &RssRow::part)->files;
  return Finding{
      "mapped-files",
      fmt::format("{} is mapped files{}, which processes share and the kernel can drop: {} of peak RSS.",
                  bytes_text(bytes),
                  files.empty() ? "" : fmt::format(" such as {}", base_name(files[0].path)),
                  share_text(bytes, rss_at_peak(process).total())),
      "They need no memory of the program's own. To lower RSS, madvise(MADV_DONTNEED) what will not be read "
      "again.",
      bytes};
}

Found untracked(const Job& /*job*/, const Process& process) {
  const uint64_t bytes = notable_part(process, RssPart::untracked, 10);
  if (bytes == 0) return {};
  return Finding{
      "untracked", fmt::format("{} is resident, and memtally saw nobody ask for it.", bytes_text(bytes)),
      "Look for code that makes system calls itself; through the C library's mmap it would have an owner.",
      bytes};
}

Found temporaries(const Selection& one, const Process& /*process*/, const Heap& heap) {
  const uint64_t least = std::max(kNotableTemporaries, heap.totals.allocations / 4);
  // Handing out short-lived blocks cheaply is what a pool is for.
  if (heap.totals.temporary < least || !heap.is_host()) return {};
  const auto all = owners(one, StackMetric::temporary);
  if (all.empty() || all[0].values[0] < least) return {};
  const uint64_t count = all[0].values[0];
  return Finding{
      "temporaries",
      fmt::format("{} makes {}{} blocks that it frees at once: {} of all allocations.", all[0].site.head(),
                  about(one), count_text(count), share_text(count, heap.totals.allocations)),
      "Allocate once outside the loop and reuse the block.", count};
}

Found buffer_misuse(const Job& /*job*/, const Process& process) {
  const uint64_t count = process.buffers.anomalies;
  if (count == 0) return {};
  return Finding{
      "buffer-misuse",
      fmt::format(
          "Buffers were misused {}: created twice, destroyed twice or while still referenced, or named by "
          "an unknown id. The figures of tensors and pools may be off.",
          count == 1 ? "once" : count_text(count, "time")),
      "In the program, BufferLog::anomalies() lists each misuse with its stack.", count};
}

Found transfers_dominate(const Job& job, const capture::Device& device) {
  Traffic sum;
  for (const Traffic& traffic : traffic_of(device)) {
    if (!traffic.crosses_bus) continue;
    sum.time_ns += traffic.time_ns;
    sum.bytes += traffic.bytes;
  }
  const uint64_t computing = kernel_time_ns(device);
  if (computing == 0 || sum.time_ns < std::max(computing, kNotableTransferNs)) return {};
  const auto movers = owners(job.stacks, {device_values(device, &capture::DeviceStack::transferred_bytes)});
  // A stack's figure includes its copies within the device.
  const uint64_t bytes_within = device_counter(device, "device_copy_bytes").value_or(0);
  const bool is_known = !movers.empty() && movers[0].values[0] > 2 * bytes_within;
  return Finding{"transfers-dominate",
                 fmt::format("{} spends {} copying {} and only {} computing{}.", device.name,
                             duration_text(sum.time_ns), bytes_text(sum.bytes), duration_text(computing),
                             is_known ? "; most is copied by " + movers[0].site.text() : ""),
                 "Keep data on the device between kernels, and copy back only the results.", sum.time_ns};
}

Found tiny_copies(const Job& job, const capture::Device& device) {
  std::vector<StackValue> counts;
  std::vector<StackValue> sizes;
  for (const capture::DeviceStack& row : device.stacks) {
    if (row.transfers == 0 || row.transferred_bytes / row.transfers >= kTinyCopyBytes) continue;
    counts.push_back({row.stack, row.transfers});
    sizes.push_back({row.stack, row.transferred_bytes});
  }
  const uint64_t count = total_of(counts);
  if (count < kNotableCopies) return {};
  return Finding{
      "tiny-copies",
      fmt::format("{} copies to, from or within {} average only {}; most come from {}.", count_text(count),
                  device.name, bytes_text(static_cast<double>(total_of(sizes)) / static_cast<double>(count)),
                  owners(job.stacks, {counts})[0].site.text()),
      "Each copy has a fixed cost: gather them into one buffer and copy that.", count};
}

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

/// The most pressing first.
constexpr std::array kRules = {of_process<out_of_memory>, of_process<cut_off>,
                               of_heaps<failed_request>,  of_heaps<failed_device_request>,
                               of_heaps<growth>,          of_process<kept_by_allocator>,
                               of_process<padding>,       of_devices<transfers_dominate>,
                               of_devices<tiny_copies>,   of_process<untracked>,
                               of_process<mapped_files>,  of_heaps<temporaries>,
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
      fmt::format("{} stands out: {} is {}{}, against a median of {}.", file_label(*row.file),
                  info(standout.figure).label, is_estimate(selection, info(standout.figure)) ? "about " : "",
                  bytes_text(odd.bytes), bytes_text(usual.bytes));
  const auto changes = changed_stacks(job.stacks, stacks_of(usual), job.stacks, stacks_of(odd));
  const auto gain =
      std::ranges::find_if(changes, [](const StackChange& change) { return change.delta() > 0; });
  if (gain != changes.end()) {
    evidence += fmt::format(" It has {}{} more from {}.", about(selection), bytes_text(gain->delta()),
                            gain->site.text());
  }
  return {
      "rank-stands-out",
      evidence,
      fmt::format("See all that it does differently: memtally diff {} {}{}",
                  shell_word(ranks.rows[standout.median_row].file->path), shell_word(row.file->path),
                  odd.heap == nullptr || odd.heap->is_host() ? "" : " --heap " + shell_word(odd.heap->name)),
      odd.bytes,
      false,
      odd.process};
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
      if (found) found->process = process;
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
