#include "report/text/text_sections.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/overview.hpp"

namespace memtally::report::text {

std::string rest_text(size_t count) { return fmt::format("… {} more", count_text(count)); }

void add_rest_row(Table& table, size_t column, size_t count) {
  if (count == 0) return;
  std::vector<std::string> cells(column);
  cells.push_back(rest_text(count));
  table.add(std::move(cells));
}

SiteTable::SiteTable(std::vector<Column> figures, const TextOptions& options)
    : table_{std::move(figures)}, depth_(options.depth) {
  table_.columns.push_back({"where", depth_ == analysis::kAllFrames ? Fit::prose : Fit::name, Tone::accent});
  table_.columns.push_back({"through", Fit::aside});
  table_.columns.push_back({"called from", Fit::aside, Tone::faint});
}

void SiteTable::add(std::vector<std::string> figures, const analysis::Site& site) {
  const bool one_line = depth_ <= analysis::kUsualDepth;
  figures.insert(figures.end(), {site.head(), site.via, one_line ? site.callers() : ""});
  Table::Row& row = table_.add(std::move(figures));
  for (size_t i = 1; !one_line && i < site.frames.size(); ++i) row.below.push_back(site.frames[i]->text());
}

void SiteTable::add_rest(std::vector<std::string> figures, size_t count) {
  if (count == 0) return;
  figures.push_back(rest_text(count));
  table_.add(std::move(figures));
}

std::string Context::title_for(const std::string& title, const Process& process) const {
  return job.processes.size() > 1 && &process != &main
             ? fmt::format("{} in {}", title, process_label(job, process))
             : title;
}

std::string Context::time_text(uint64_t time_ns) const {
  return duration_text(analysis::age_ns(main, time_ns));
}

bool Context::is_crowded() const {
  return !wants_more() &&
         (job.files.size() > 1 || std::ranges::any_of(selection.processes, [](const Process* each) {
            return each->buffers.at_peak.size() + each->operations.size() + each->devices.size() > 0;
          }));
}

const Process* Context::process_with(uint64_t (*amount)(const Process&)) const {
  if (amount(main) > 0) return &main;
  const Process* most =
      std::ranges::max(selection.processes, {}, [&](const Process* each) { return amount(*each); });
  return amount(*most) > 0 ? most : nullptr;
}

}  // namespace memtally::report::text
