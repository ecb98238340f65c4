#include "analysis/memory/rss.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <bit>

#include "analysis/stack_metric.hpp"

namespace memtally::analysis {
namespace {

/// What the allocator takes for a small block. For a large one, only the pages that are touched are resident.
uint64_t padded_bytes(std::string_view allocator, uint64_t size) {
  const auto round_up = [](uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; };
  // A chunk has a word for its size, and is a multiple of 16 bytes and at least 32.
  if (allocator == "glibc") return std::max<uint64_t>(32, round_up(size + 8, 16));
  // The others have size classes, a fixed number of them between two powers of two.
  const uint64_t classes = allocator == "tcmalloc"                              ? 8
                           : allocator == "jemalloc" || allocator == "mimalloc" ? 4
                                                                                : 0;
  if (classes == 0 || size > 16 << 10) return size;
  return size <= 8 ? 8 : round_up(size, std::max<uint64_t>(16, std::bit_floor(size - 1) / classes));
}

}  // namespace

std::string rss_label(capture::RssPart part, const Process& process) {
  constexpr std::array<std::string_view, capture::kRssPartNames.size()> kLabels = {
      "live heap blocks",          "freed but kept by ", "anonymous mappings", "mapped files",
      "code and static data",      "thread stacks",      "shared memory",      "memtally's own",
      "inherited from its parent", "untracked"};
  if (part == capture::RssPart::inherited && process.attached) return "from before the attach";
  std::string label(kLabels[static_cast<size_t>(part)]);
  if (part != capture::RssPart::heap_free) return label;
  label += process.allocator.empty() ? "the allocator" : process.allocator;
  if (!process.peak_snapshot) return label;
  for (const auto& [name, bytes] : process.peak_snapshot->kept) {
    if (name != capture::kThreadArenas && bytes > process.peak_snapshot->snapshot[part] / 10)
      label += " and " + name;
  }
  return label;
}

std::vector<RssRow> rss_rows(const Process& process) {
  if (!process.peak_snapshot) return {};
  const capture::RssSnapshot& snapshot = process.peak_snapshot->snapshot;
  std::vector<RssRow> rows;
  for (size_t index = 0; index < snapshot.parts.size(); ++index) {
    const auto part = static_cast<capture::RssPart>(index);
    if (snapshot[part] == 0) continue;
    RssRow& row = rows.emplace_back(RssRow{part, snapshot[part], rss_label(part, process)});
    for (const capture::ResidentFile& file : process.peak_snapshot->files) {
      if (file.part == part && file.resident_bytes > 0) row.files.push_back(file);
    }
    std::ranges::stable_sort(row.files, std::greater{}, &capture::ResidentFile::resident_bytes);
  }
  std::ranges::stable_sort(rows, std::greater{}, &RssRow::bytes);
  return rows;
}

std::vector<StackValue> padding_bytes(const Process& process) {
  if (!process.peak_snapshot) return {};
  absl::flat_hash_map<StackId, uint64_t> resident;
  for (const auto& row : process.peak_snapshot->stacks) resident[row.stack] = row.resident_bytes;
  std::vector<StackValue> padding;
  for (const auto& [stack, totals] : process.host.stacks) {
    const auto found = resident.find(stack);
    if (found == resident.end() || totals.allocations == 0) continue;
    const uint64_t size = std::max<uint64_t>(1, totals.allocated_bytes / totals.allocations);
    padding.push_back({stack, found->second / size * (padded_bytes(process.allocator, size) - size)});
  }
  return padding;
}

uint64_t avoidable_free_bytes(const Process& process) {
  if (!process.peak_snapshot) return 0;
  const capture::RssSnapshot& snapshot = process.peak_snapshot->snapshot;
  uint64_t free = snapshot[capture::RssPart::heap_free];
  free -= std::min(free, total_of(padding_bytes(process)));
  if (snapshot.time_ns <= process.host.peak_time_ns) return free;

  // What was live when requests peaked, and is no longer.
  absl::flat_hash_map<StackId, uint64_t> live;
  for (const auto& row : process.peak_snapshot->stacks) live[row.stack] = row.requested_bytes;
  uint64_t freed = 0;
  for (const auto& [stack, totals] : process.host.stacks) {
    const auto found = live.find(stack);
    freed += totals.peak_bytes - std::min(totals.peak_bytes, found == live.end() ? 0 : found->second);
  }
  const auto then = std::ranges::lower_bound(process.timeline, process.host.peak_time_ns, {},
                                             &capture::TimelinePoint::time_ns);
  const uint64_t total = snapshot.total();
  const uint64_t rss_then = then == process.timeline.end() ? total : std::min(total, then->rss_bytes);
  return std::min(free, std::max(free - std::min(free, freed), total - rss_then));
}

}  // namespace memtally::analysis
