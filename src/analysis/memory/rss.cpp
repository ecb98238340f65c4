#include "analysis/memory/rss.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "analysis/stack_metric.hpp"

namespace memtally::analysis {

std::string rss_label(capture::RssPart part, const Process& process) {
  constexpr std::array<std::string_view, capture::kRssPartNames.size()> kLabels = {
      "live heap blocks",          "freed but kept by ", "anonymous mappings", "mapped files",
      "code and static data",      "thread stacks",      "shared memory",      "memtally's own",
      "inherited from its parent", "untracked"};
  std::string label(kLabels[static_cast<size_t>(part)]);
  if (part == capture::RssPart::heap_free)
    label += process.allocator.empty() ? "the allocator" : process.allocator;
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
  if (!process.peak_snapshot || process.allocator != "glibc") return {};
  absl::flat_hash_map<StackId, uint64_t> resident;
  for (const auto& row : process.peak_snapshot->stacks) resident[row.stack] = row.resident_bytes;
  std::vector<StackValue> padding;
  for (const auto& [stack, totals] : process.host.stacks) {
    const auto found = resident.find(stack);
    if (found == resident.end() || totals.allocations == 0) continue;
    // A chunk has a word for its size, and is a multiple of 16 bytes and at least 32.
    const uint64_t size = std::max<uint64_t>(1, totals.allocated_bytes / totals.allocations);
    const uint64_t chunk = std::max<uint64_t>(32, (size + 8 + 15) / 16 * 16);
    padding.push_back({stack, found->second / size * (chunk - size)});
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
