#include "analysis/rss.hpp"

#include <algorithm>

#include "analysis/overview.hpp"

namespace memtally::analysis {

std::string rss_label(capture::RssPart part, const Process& process) {
  constexpr std::array<std::string_view, capture::kRssPartNames.size()> kLabels = {
      "live heap blocks", "freed, but kept by ",  "anonymous mappings",
      "mapped files",     "code and static data", "thread stacks",
      "shared memory",    "memtally's own",       "inherited from its parent",
      "untracked"};
  std::string label(kLabels[static_cast<size_t>(part)]);
  if (part == capture::RssPart::heap_free)
    label += process.allocator.empty() ? "the allocator" : process.allocator;
  return label;
}

std::vector<RssRow> rss_rows(const Process& process) {
  const capture::Picture picture = rss_at_peak(process);
  std::vector<RssRow> rows;
  for (size_t index = 0; index < picture.parts.size(); ++index) {
    const auto part = static_cast<capture::RssPart>(index);
    if (picture[part] == 0) continue;
    RssRow& row = rows.emplace_back(RssRow{part, picture[part], rss_label(part, process)});
    if (!process.peak_picture) continue;
    for (const capture::ResidentFile& file : process.peak_picture->files) {
      if (file.part == part && file.resident_bytes > 0) row.files.push_back(file);
    }
    std::ranges::stable_sort(row.files, std::greater{}, &capture::ResidentFile::resident_bytes);
  }
  std::ranges::stable_sort(rows, std::greater{}, &RssRow::bytes);
  return rows;
}

}  // namespace memtally::analysis
