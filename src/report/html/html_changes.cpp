// The page of `diff`.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/compare/diff.hpp"
#include "analysis/memory/growers.hpp"
#include "analysis/stacks/names.hpp"
#include "report/html/html.hpp"
#include "report/html/page_parts.hpp"

namespace memtally::report {
namespace page {
namespace {

using analysis::Change;

std::string delta_text(const Change& change) {
  if (change.delta() == 0) return "same";
  return marked((change.delta() > 0 ? "+" : "−") + value_text(change.unit, std::abs(change.delta())),
                change.estimated);
}

std::vector<Column> compared_columns() { return {{"Change", "change"}, {"Old"}, {"New"}}; }

Row compared_cells(const Change& change) {
  return {{delta_text(change), change.delta()},
          figure_cell(change.unit, change.old_value, change.estimated),
          figure_cell(change.unit, change.new_value, change.estimated)};
}

/// Only those in `unit`, if one is given: changes in different units do not compare.
Table changes_table(std::string title, std::vector<Change> changes, std::optional<Unit> unit = {}) {
  std::erase_if(changes, [&](const Change& change) {
    return (unit && change.unit != *unit) || (change.old_value == 0 && change.new_value == 0);
  });
  Table table{std::move(title), "", compared_columns()};
  table.columns.push_back({"Name", "code"});
  add_rows(table, changes, kFullRoom.rows, [](const Change& change) {
    Row row = compared_cells(change);
    row.push_back({change.name});
    return row;
  });
  return table;
}

Table stacks_table(const analysis::Diff& diff) {
  Table table{"Stacks", fmt::format("By {}. --metric chooses another figure.", info(diff.metric).name),
              with_site(compared_columns()), diff.metric};
  add_rows(table, diff.stacks, kFullRoom.rows, [](const analysis::StackChange& change) {
    return with_site(compared_cells(change), change.site);
  });
  return table;
}

std::vector<Tile> change_tiles(const analysis::Diff& diff) {
  const std::vector<std::pair<std::string_view, std::string>> labels = {
      {"peak-rss", "Peak RSS"},      {"peak", "Peak requested"},     {"growth", "Growth"},
      {"leaked", "Live at the end"}, {"allocations", "Allocations"}, {"device-peak", "Device peak"}};
  std::vector<Tile> tiles;
  for (const auto& [name, label] : labels) {
    const auto found = std::ranges::find(diff.totals, name, &Change::name);
    if (found == diff.totals.end() || (found->old_value == 0 && found->new_value == 0)) continue;
    const Change& change = *found;
    const Row cells = compared_cells(change);
    const double size = std::abs(change.delta());
    const bool notable =
        100 * size > change.old_value && (name != "growth" || size >= analysis::kNotableGrowthBytes);
    const char* tone = change.delta() > 0 ? "bad" : "good";
    tiles.push_back({label, cells[0].text, cells[1].text + " → " + cells[2].text, notable ? tone : ""});
  }
  return tiles;
}

}  // namespace
}  // namespace page

void write_diff_html(std::ostream& out, const analysis::Job& old_job, const analysis::Job& new_job,
                     analysis::StackMetric metric) {
  using analysis::Unit;
  using page::changes_table;
  const analysis::Diff changes = diff(old_job, new_job, metric);
  const analysis::CaptureFile& old_one = old_job.files[0];
  const analysis::CaptureFile& new_one = new_job.files[0];
  analysis::FlameMaker maker(new_job.stacks, &old_job.stacks);

  page::Page page{.warnings = changes.warnings,
                  .estimated = changes.estimated,
                  .is_comparison = true,
                  .first_metric = metric};
  page.views.push_back({.command = fmt::format("{} → {}", old_one.path, new_one.path),
                        .summary = (old_one.run.command == new_one.run.command
                                        ? ""
                                        : analysis::command_line(old_one.run.command) + " → ") +
                                   analysis::command_line(new_one.run.command),
                        .tiles = page::change_tiles(changes),
                        .tables = {page::stacks_table(changes), changes_table("Totals", changes.totals),
                                   changes_table("Resident memory", changes.categories),
                                   changes_table("Tensors", changes.buffers),
                                   changes_table("Operation time", changes.operations, Unit::nanoseconds),
                                   changes_table("Operation bytes", changes.operations, Unit::bytes),
                                   changes_table("Operation calls", changes.operations, Unit::count),
                                   changes_table("Counters", changes.counters)},
                        .is_summed = changes.is_summed});
  // Otherwise all stacks of one side would seem to have come or gone.
  if (changes.recorded) {
    page.views[0].graphs = page::graphs(maker, analysis::Selection(new_job), &old_job, page::kFullRoom.nodes);
  }
  if (page::Chart chart = page::compared_chart(old_job, new_job); !chart.series.empty()) {
    page.views[0].charts.push_back(std::move(chart));
  }
  write_page(out, page);
}

}  // namespace memtally::report
