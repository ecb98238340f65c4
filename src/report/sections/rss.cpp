// The sections on resident memory at its peak.
#include "analysis/memory/rss.hpp"

#include <fmt/format.h>

#include "analysis/stacks/names.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {
namespace {

std::string snapshot_note(const Subject& subject) {
  const Process& process = subject.process;
  const capture::RssSnapshot& snapshot = process.peak_snapshot->snapshot;
  const uint64_t total = snapshot.total();
  std::string note = fmt::format("{} at {}", bytes_text(total), subject.time_text(snapshot.time_ns));
  if (total < process.peak_rss_bytes - process.peak_rss_bytes / 50)
    note += fmt::format(", the nearest snapshot of it ({})", share_text(total, process.peak_rss_bytes));
  if (snapshot.swap_bytes > 0) note += fmt::format(", and {} more in swap", bytes_text(snapshot.swap_bytes));
  if (process.peak_snapshot->coarse) note += " (coarse: pages could not be told apart)";
  return note;
}

std::string contents_of(const analysis::RssRow& row, const Subject& subject) {
  const Process& process = subject.process;
  if (row.part == capture::RssPart::anonymous_maps) {
    for (const capture::ResidentStack& each : process.peak_snapshot->stacks) {
      const analysis::Symbol& frame = subject.job().stacks.innermost(each.stack);
      if (frame.is_arena() && each.resident_bytes > row.bytes / 2)
        return "mostly " + frame.name.substr(1, frame.name.size() - 2);
    }
    if (analysis::is_python(process.executable)) return "including Python's small objects";
  }
  std::vector<std::string> files;
  for (const auto& [name, bytes] : process.peak_snapshot->kept) {
    if (row.part == capture::RssPart::heap_free && bytes > row.bytes / 10)
      files.push_back(fmt::format("{} {}", name, bytes_text(bytes)));
  }
  for (const auto& file : std::span(row.files).first(std::min(row.files.size(), kFewRows)))
    files.push_back(fmt::format("{} {}", analysis::base_name(file.path), bytes_text(file.resident_bytes)));
  return fmt::to_string(fmt::join(files, ", "));
}

}  // namespace

Table rss_table(const Subject& subject) {
  const uint64_t total = analysis::rss_at_peak(subject.process).total();
  if (total == 0) return {};
  Table table{
      "Resident memory at the peak",
      snapshot_note(subject),
      {{"", "bytes", Kind::bytes}, {"", "", Kind::share}, {"", "part", Kind::label}, {"", "", Kind::aside}}};
  const auto add = [&](Cell bytes, const std::string& label, const std::string& contents) {
    const double share = number_in(bytes).value_or(0) / static_cast<double>(total);
    table.rows.push_back({std::move(bytes), {share}, {label}, {contents}});
  };

  const auto rows = analysis::rss_rows(subject.process);
  const auto is_small = [&](const analysis::RssRow& row) {
    return !subject.extent.rows && row.bytes < total / (row.part == capture::RssPart::untracked ? 1000 : 50);
  };
  const bool has_rest = std::ranges::count_if(rows, is_small) > 1;
  uint64_t rest = 0;
  std::vector<std::string> labels;
  for (const analysis::RssRow& row : rows) {
    if (has_rest && is_small(row)) {
      rest += row.bytes;
      labels.push_back(row.label);
    } else {
      add({row.bytes, analysis::is_heap(row.part) && subject.job().is_sampled()}, row.label,
          contents_of(row, subject));
    }
  }
  if (has_rest) add({rest}, "the rest", fmt::to_string(fmt::join(labels, ", ")));
  return table;
}

Table files_table(const Subject& subject) {
  Table table{"Files",
              "mapped files and libraries, at peak RSS",
              {{"resident", "resident_bytes", Kind::bytes, Column::bar},
               {"mapped", "mapped_bytes", Kind::bytes},
               {"counted as", "part", Kind::label},
               {"path", "path", Kind::name}}};
  for (const analysis::RssRow& row : analysis::rss_rows(subject.process)) {
    const std::string part(capture::kRssPartNames[static_cast<size_t>(row.part)]);
    table.add_rows(row.files, subject.extent.rows_or(kFewRows), [&](const capture::ResidentFile& file) {
      return Row{{file.resident_bytes}, {file.mapped_bytes}, worded(part, row.label), {file.path}};
    });
  }
  if (subject.process.is_summarised)
    table.remarks.emplace_back("It was one of many alike processes, so only its largest were kept.");
  return table.rows.empty() ? Table() : table;
}

}  // namespace memtally::report
