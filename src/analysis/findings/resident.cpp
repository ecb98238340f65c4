// The findings about resident memory that the program has no use for.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/findings/rules.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/owners.hpp"

namespace memtally::analysis::rules {
namespace {

using capture::RssPart;

/// The bytes of a part of RSS if they are notable and at least one in `parts` of the whole, else zero.
uint64_t notable_part(const Process& process, RssPart part, uint64_t parts) {
  if (!process.peak_snapshot || !process.not_recorded.empty()) return 0;
  const capture::RssSnapshot& snapshot = process.peak_snapshot->snapshot;
  return snapshot[part] >= std::max(kNotablePartBytes, snapshot.total() / parts) ? snapshot[part] : 0;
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

struct Share {
  Site site;
  uint64_t bytes = 0;
};

/// The line with most of `values`, whatever it called. There must be one.
Share largest_line(const Stacks& stacks, std::span<const StackValue> values) {
  std::map<uint64_t, Share> by_line;
  for (const auto& [stack, bytes] : values) {
    const Site site = site_of(stacks, stack);
    by_line.try_emplace(site.frames[0]->display_hash, Share{site}).first->second.bytes += bytes;
  }
  return std::ranges::max_element(by_line, {}, [](const auto& each) { return each.second.bytes; })->second;
}

/// The remedy for a share of what is kept: see PeakRssSnapshot::kept.
std::string_view share_remedy(std::string_view name) {
  if (name == capture::kThreadArenas)
    return "Each thread's arena keeps what that thread has freed. Let threads share with MALLOC_ARENA_MAX=1, "
           "or 2 if that slows them.";
  if (name == "arrow")
    return "Call pyarrow.default_memory_pool().release_unused() after freeing much, or set "
           "ARROW_DEFAULT_MEMORY_POOL=system.";
  return "";
}

}  // namespace

Found kept_by_allocator(const Job& job, const Process& process) {
  const uint64_t bytes = notable_part(process, RssPart::heap_free, 7);
  const uint64_t total = rss_at_peak(process).total();
  const uint64_t avoidable = bytes > 0 ? avoidable_free_bytes(process) : 0;
  if (!process.peak_snapshot || !is_notable(avoidable, total)) return {};
  std::string evidence =
      fmt::format("{}{} is {}: {} of peak RSS.", job.is_sampled() ? "About " : "", bytes_text(bytes),
                  rss_label(RssPart::heap_free, process), share_text(bytes, total));
  if (avoidable < bytes - bytes / 10) {
    evidence += fmt::format(" Giving it back would lower the peak by {} at most.", bytes_text(avoidable));
  }
  for (const auto& [name, share] : process.peak_snapshot->kept) {
    if (share < bytes / 2) continue;
    if (share_remedy(name).empty()) return {};
    return Finding{"kept-by-allocator",
                   fmt::format("{} {} of it is in {}.", evidence, bytes_text(std::min(share, bytes)), name),
                   std::string(share_remedy(name)), avoidable};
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
  if (!is_notable(bytes, total)) return {};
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

Found copy_on_write(const Job& job, const Process& process) {
  // Workers that are started for each epoch copy the same pages again, so only those that lived together
  // count.
  std::vector<const Process*> workers, together;
  for (const Process& each : job.processes_of(job.file_of(process))) {
    if (each.parent == process.id && !each.copied.empty()) workers.push_back(&each);
  }
  uint64_t bytes = 0;
  for (const Process* last : workers) {
    std::vector<const Process*> alive = workers;
    std::erase_if(alive, [&](const Process* each) {
      return each->start_ns > last->start_ns || each->end_ns <= last->start_ns;
    });
    uint64_t sum = 0;
    for (const Process* each : alive) sum += total_of(each->copied);
    if (sum > bytes) std::tie(bytes, together) = std::pair(sum, alive);
  }
  if (!is_notable(bytes, job.file_of(process).run.peak_pss_bytes)) return {};

  std::vector<StackValue> copied;
  uint64_t object_bytes = 0;
  for (const Process* worker : together) {
    for (const StackValue& each : worker->copied) {
      copied.push_back(each);
      if (job.stacks.innermost(each.stack).is_small_objects()) object_bytes += each.value;
    }
  }
  const Share largest = largest_line(job.stacks, copied);
  // Every worker touches some of the interpreter's own objects, and nothing can be done about that.
  if (!is_notable(largest.bytes, 0) || largest.site.via.starts_with("import")) return {};
  return Finding{
      "copy-on-write",
      fmt::format(
          "{} copied about {} of this process's memory, which {} would otherwise share; {} was made by {}.",
          count_text(together.size(), "forked worker"), bytes_text(bytes),
          together.size() == 1 ? "it" : "they", share_text(largest.bytes, bytes), largest.site.text()),
      object_bytes > bytes / 2 ? "Reading a Python object writes its reference count. Keep this data in a "
                                 "NumPy or Arrow array, or in one bytes object."
                               : "A page is copied when either side writes to it. Leave this data unchanged "
                                 "after the fork, or put it in shared memory.",
      bytes};
}

Found reference_cycles(const Job& job, const Process& process) {
  // One or two are more likely a program that calls gc.collect() on purpose.
  constexpr uint64_t kMinCollections = 3;
  const uint64_t bytes = total_of(process.collected);
  if (process.large_collections < kMinCollections || !is_notable(bytes, process.peak_rss_bytes)) return {};
  const Share largest = largest_line(job.stacks, process.collected);
  return Finding{"reference-cycles",
                 fmt::format("Up to {} at a time was freed only by Python's cycle collector, long after its "
                             "last use; {} was from {}.",
                             bytes_text(bytes), share_text(largest.bytes, bytes), largest.site.text()),
                 "Break the cycle that holds it. Look for a caught exception that is kept in a local, an "
                 "object that refers to "
                 "itself or its parent, or a closure that does.",
                 bytes};
}

}  // namespace memtally::analysis::rules
