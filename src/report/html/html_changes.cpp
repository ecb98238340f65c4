// The page of `diff`.
#include <fmt/format.h>

#include <cmath>

#include "analysis/memory/growers.hpp"
#include "analysis/stacks/names.hpp"
#include "report/html/charts.hpp"
#include "report/html/html.hpp"

namespace memtally::report {
namespace {

std::vector<page::Tile> change_tiles(const analysis::Diff& diff) {
  const std::vector<std::pair<std::string_view, std::string>> labels = {
      {"peak-rss", "Peak RSS"},
      {"peak", "Peak requested"},
      {"growth", "Growth"},
      {"leaked", "Live at the end"},
      {"live-at-end", "Live at the end of the span"},
      {"allocations", "Allocations"},
      {"device-peak", "Device peak"}};
  std::vector<page::Tile> tiles;
  for (const auto& [name, label] : labels) {
    const auto change = std::ranges::find(diff.totals, name, &analysis::Change::name);
    if (change == diff.totals.end() || (change->old_value == 0 && change->new_value == 0)) continue;
    const Table table = changes_table("", {&*change, 1});
    const auto text = [&](size_t column) {
      return cell_texts(table.columns[column], table.rows[0][column])[0];
    };
    const double size = std::abs(change->delta());
    const bool is_notable =
        100 * size > change->old_value && (name != "growth" || size >= analysis::kNotableGrowthBytes);
    const char* tone = change->delta() > 0 ? "bad" : "good";
    tiles.push_back({label, text(2), text(0) + " → " + text(1), is_notable ? tone : ""});
  }
  return tiles;
}

}  // namespace

void write_diff_html(std::ostream& out, const Selection& before, const Selection& after, StackMetric metric) {
  const analysis::Diff changes = diff(before, after, metric);
  const analysis::CaptureFile& old_one = before.job.files[0];
  const analysis::CaptureFile& new_one = after.job.files[0];
  analysis::FlameMaker maker(after.job.stacks, &before.job.stacks);
  page::View view{.command = fmt::format("{} → {}", old_one.path, new_one.path),
                  .summary = (old_one.run.command == new_one.run.command
                                  ? ""
                                  : analysis::command_line(old_one.run.command) + " → ") +
                             analysis::command_line(new_one.run.command),
                  .span_note = fmt::to_string(fmt::join(changes.spans, " ")),
                  .tiles = change_tiles(changes),
                  .charts = page::compared_charts(before, after),
                  .tables = diff_tables(changes, {page::kMaxTableRows}),
                  .is_summed = changes.is_summed};
  // The tiles show the totals, so the stacks come first.
  std::swap(view.tables[0], view.tables[1]);
  // Otherwise all stacks of one side would seem to have come or gone.
  if (changes.recorded) view.graphs = page::graphs(maker, after, &before, page::kMaxFlameNodes);
  page::write_page(out, {changes.warnings, changes.estimated, true, {std::move(view)}, 0, metric});
}

}  // namespace memtally::report
