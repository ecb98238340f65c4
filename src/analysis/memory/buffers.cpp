#include "analysis/memory/buffers.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "analysis/stacks/names.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {

std::vector<BufferRow> buffer_rows(const Stacks& stacks, std::span<const capture::BufferGroup> groups) {
  std::vector<BufferRow> rows;
  std::map<std::string, size_t> by_likeness;
  for (const capture::BufferGroup& group : groups) {
    Site site = site_of(stacks, group.stack);
    while (site.frames.size() > 1 && is_constructor(site.frames[0]->function))
      site.frames.erase(site.frames.begin());
    const std::string place = site.frames[0]->role == Role::marker ? "" : site.place();
    // The size is part of it for buffers that have no shape.
    const std::string likeness = fmt::format(
        "{1}{0}{2}{0}{3}{0}{4}{0}{5}{0}{6}{0}{7}{0}{8}", '\0', group.name, type_text(group), group.operation,
        group.pool, group.device, group.is_view, place, group.bytes / std::max<uint64_t>(group.count, 1));
    const auto [entry, is_new] = by_likeness.try_emplace(likeness, rows.size());
    if (is_new) {
      rows.push_back({group, place});
    } else {
      rows[entry->second].bytes += group.bytes;
      rows[entry->second].count += group.count;
    }
  }
  std::ranges::stable_sort(rows, std::greater{}, &BufferRow::bytes);
  return rows;
}

std::vector<BufferTotal> buffer_totals(std::span<const BufferRow> rows) {
  std::vector<BufferTotal> totals;
  for (const BufferRow& row : rows) {
    if (row.is_view) continue;
    auto total = std::ranges::lower_bound(totals, row.device, {}, &BufferTotal::device);
    if (total == totals.end() || total->device != row.device) total = totals.insert(total, {row.device});
    total->bytes += row.bytes;
    total->count += row.count;
  }
  return totals;
}

std::string totals_text(std::span<const BufferTotal> totals) {
  std::string text;
  for (const BufferTotal& total : totals) {
    text += fmt::format("{}{} in {}{}", text.empty() ? "" : "; ", bytes_text(total.bytes),
                        count_text(total.count, "buffer"), total.device.empty() ? "" : " on " + total.device);
  }
  return text;
}

std::string type_text(const capture::BufferGroup& group) {
  return group.shape ? fmt::format("{}[{}]", group.dtype, fmt::join(*group.shape, ",")) : group.dtype;
}

}  // namespace memtally::analysis
