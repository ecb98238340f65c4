// The sections on what has changed between two jobs, and on who is responsible for a broken budget.
#include <fmt/core.h>

#include <cmath>
#include <map>

#include "analysis/memory/rss.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {
namespace {

using analysis::Change;
using analysis::StackChange;
using analysis::Unit;

std::string total_label(const std::string& name) {
  static const std::map<std::string, std::string_view> labels = {
      {"peak-rss", "peak RSS"},           {"peak-pss", "all processes at once (PSS)"},
      {"peak", "peak requested"},         {"allocated", "allocated in all"},
      {"leaked", "live at the end"},      {"live-at-start", "live at the start of the span"},
      {"live-at-end", "live at its end"}, {"live", "gained by stacks that rose"},
      {"temporary", "temporary blocks"},  {"resident", "resident in blocks and mappings"},
      {"op-time", "time in operations"},  {"device-peak", "device peak"},
      {"device-time", "time on devices"}, {"transferred", "copied to and from devices"}};
  const auto found = labels.find(name);
  return found == labels.end() ? name : std::string(found->second);
}

/// "+12%", "×30", "new" or "gone".
std::string relative_text(const Change& change) {
  if (change.delta() == 0) return "";
  if (change.old_value == 0 || change.new_value == 0) return change.old_value == 0 ? "new" : "gone";
  if (const double ratio = change.new_value / change.old_value; ratio >= 10)
    return fmt::format("×{:.0f}", ratio);
  const std::string share = share_text(std::abs(change.delta()), std::abs(change.old_value));
  return share == "<1%" ? share : (change.delta() > 0 ? "+" : "-") + share;
}

std::vector<Column> change_columns() {
  return {{"old", "old", Kind::count},
          {"new", "new", Kind::count},
          {"change", "", Kind::change},
          {"", "", Kind::count},
          {"", "unit", Kind::label, Column::json_only},
          {"", "name", Kind::frame}};
}

Row change_row(const Change& change) {
  constexpr std::array kUnitNames = {"count", "bytes", "ns"};
  const auto cell = [&](double value, const char* sign, double size) {
    return worded(value, sign + value_text(change.unit, size), change.estimated);
  };
  const double delta = change.delta();
  return {cell(change.old_value, "", change.old_value),
          cell(change.new_value, "", change.new_value),
          delta == 0 ? worded(0.0, "same") : cell(delta, delta > 0 ? "+" : "-", std::abs(delta)),
          worded(delta / std::abs(change.old_value), relative_text(change)),
          {std::string(kUnitNames[static_cast<size_t>(change.unit)])},
          {change.name}};
}

size_t notable_count(const Extent& extent, size_t usual, const auto& changes) {
  const auto size = [](const Change& change) { return std::abs(change.delta()); };
  return changes.empty() ? 0 : extent.shown(usual, changes, size, size(changes[0]));
}

Change sum_of(std::span<const StackChange> changes) {
  Change sum;
  for (const Change& change : changes)
    sum = {"", change.unit, sum.old_value + change.old_value, sum.new_value + change.new_value,
           change.estimated};
  return sum;
}

Table totals_table(const analysis::Diff& diff) {
  std::vector<Change> totals = diff.totals;
  std::erase_if(totals, [&](const Change& change) {
    return (change.old_value == 0 && change.new_value == 0) || (change.name == "peak-pss" && !diff.is_summed);
  });
  Table table = changes_table("Totals", totals);
  if (diff.is_summed)
    table.note = diff.spans.empty() ? "peak RSS is the largest process's; the others are sums"
                                    : "summed over processes";
  for (size_t i = 0; i < totals.size(); ++i) table.rows[i].back().text = total_label(totals[i].name);
  return table;
}

}  // namespace

Table changes_table(std::string title, std::span<const Change> changes, size_t shown) {
  Table table{changes.empty() ? "" : std::move(title), "", change_columns()};
  table.add_rows(changes, shown, change_row);
  return table;
}

Table stack_changes_table(std::span<const StackChange> changes, const Extent& extent, size_t usual) {
  Table table{"Stacks", changes.empty() ? "no change" : "", change_columns(),
              "--metric chooses another figure."};
  table.columns.back().flags = Column::json_only;
  table.columns.push_back({"", "site", Kind::site});
  table.add_rows(changes, notable_count(extent, usual, changes), [](const StackChange& change) {
    Row row = change_row(change);
    row.push_back({change.site});
    return row;
  });
  table.rest = change_row(sum_of(changes.subspan(table.rows.size())));
  table.rest.resize(3);
  return table;
}

std::vector<Table> diff_tables(const analysis::Diff& diff, const Extent& extent) {
  constexpr size_t kStackRows = 8;
  std::vector<Table> tables{totals_table(diff), {"Stacks", "not recorded"}};
  if (!diff.recorded) return tables;
  tables[1] = stack_changes_table(diff.stacks, extent, kStackRows);
  tables[1].title += fmt::format(", by {}", info(diff.metric).name);
  tables[1].metric = diff.metric;

  std::vector<Change> parts = diff.categories;
  for (Change& part : parts) {
    const auto index = std::ranges::find(capture::kRssPartNames, part.name) - capture::kRssPartNames.begin();
    part.name = analysis::rss_label(static_cast<capture::RssPart>(index), {});
  }
  const auto add = [&](const char* title, const std::vector<Change>& changes) {
    tables.push_back(changes_table(title, changes, notable_count(extent, kManyRows, changes)));
  };
  // Changes in different units do not compare, so each unit gets a table of its own.
  const auto add_by_unit = [&](const std::vector<Change>& changes, const std::array<const char*, 3>& titles) {
    for (const Unit unit : {Unit::nanoseconds, Unit::bytes, Unit::count}) {
      std::vector<Change> some = changes;
      std::erase_if(some, [&](const Change& change) { return change.unit != unit; });
      tables.push_back(changes_table(titles[static_cast<size_t>(unit)], some, extent.rows_or(kManyRows)));
    }
  };
  add("Holders", diff.holders);
  add("Resident memory at the peak", parts);
  add("Heaps at their peak", diff.heaps);
  add("Tensors at their peak", diff.buffers);
  add_by_unit(diff.operations,
              {"Operations, by calls", "Operations, by bytes allocated", "Operations, by self time"});
  add_by_unit(diff.counters, {"Counters", "Counters of bytes", "Counters of time"});
  return tables;
}

Table responsible_table(const analysis::Verdict& verdict, const Extent& extent) {
  const std::span changes(verdict.responsible);
  if (verdict.baseline_bytes) return stack_changes_table(changes, extent, kManyRows);
  Table table{"Stacks", "", {{"bytes", "bytes", Kind::bytes}, {"", "site", Kind::site}}};
  table.add_rows(changes, notable_count(extent, kManyRows, changes), [](const StackChange& change) {
    return Row{{change.new_value, change.estimated}, {change.site}};
  });
  const Change rest = sum_of(changes.subspan(table.rows.size()));
  table.rest = {{rest.new_value, rest.estimated}};
  return table;
}

}  // namespace memtally::report
