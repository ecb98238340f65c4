// Tables of what changed: the text of `diff`, and who is responsible for a broken budget.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/memory/rss.hpp"
#include "report/text/text_sections.hpp"

namespace memtally::report {
namespace text {
namespace {

using analysis::Change;
using analysis::Unit;

constexpr size_t kChangeRows = 8;
constexpr std::string_view kPssLabel = "all processes at once (PSS)";

std::string total_label(const std::string& name) {
  static const std::map<std::string, std::string_view> labels = {
      {"peak-rss", "peak RSS"},
      {"peak-pss", kPssLabel},
      {"peak", "peak requested"},
      {"allocated", "allocated in all"},
      {"leaked", "live at the end"},
      {"temporary", "temporary blocks"},
      {"resident", "resident in blocks and mappings"},
      {"op-time", "time in operations"},
      {"device-peak", "device peak"},
      {"device-time", "time on devices"},
      {"transferred", "copied to and from devices"}};
  const auto found = labels.find(name);
  return found == labels.end() ? name : std::string(found->second);
}

std::vector<Column> change_columns() { return {{"old"}, {"new"}, {"change", Fit::number, Tone::strong}, {}}; }

std::vector<std::string> change_cells(const Change& change) {
  const std::string mark = change.estimated ? "~" : "";
  const double delta = change.delta();
  const char* sign = delta > 0 ? "+" : "-";
  std::string share;
  if (delta != 0) {
    const double ratio = change.new_value / change.old_value;
    share = change.old_value == 0   ? "new"
            : change.new_value == 0 ? "gone"
            : ratio >= 10           ? fmt::format("×{:.0f}", ratio)
                                    : sign + share_text(std::abs(delta), std::abs(change.old_value));
    if (share.ends_with("<1%")) share = "<1%";
  }
  return {mark + value_text(change.unit, change.old_value), mark + value_text(change.unit, change.new_value),
          delta == 0 ? "same" : mark + sign + value_text(change.unit, std::abs(delta)), share};
}

size_t notable_count(const TextOptions& options, size_t usual, const auto& changes) {
  const auto size = [](const Change& change) { return std::abs(change.delta()); };
  return changes.empty() ? 0 : shown_count(options, usual, changes, size, size(changes[0]));
}

void write_changes(TerminalWriter& terminal, const std::string& title, const std::vector<Change>& changes,
                   size_t shown, const std::string& note = "") {
  if (changes.empty()) return;
  terminal.heading(title, note);
  Table table{change_columns()};
  table.columns.push_back({"", Fit::name, Tone::accent});
  for (const Change& change : std::span(changes).first(shown)) {
    table.add(change_cells(change)).cells.push_back(change.name);
  }
  add_rest_row(table, 4, changes.size() - shown);
  terminal.table(std::move(table));
}

/// Changes in different units do not compare, so each unit gets its own few rows.
void write_by_unit(TerminalWriter& terminal, const TextOptions& options, const std::vector<Change>& changes,
                   const std::array<std::string, 3>& titles) {
  for (const Unit unit : {Unit::nanoseconds, Unit::bytes, Unit::count}) {
    std::vector<Change> some = changes;
    std::erase_if(some, [&](const Change& change) { return change.unit != unit; });
    write_changes(terminal, titles[static_cast<size_t>(unit)], some,
                  std::min(some.size(), options.rows.value_or(kManyRows)));
  }
}

Change sum_from(const std::vector<analysis::StackChange>& changes, size_t first) {
  Change sum;
  for (const Change& change : std::span(changes).subspan(first)) {
    sum = {"", change.unit, sum.old_value + change.old_value, sum.new_value + change.new_value,
           change.estimated};
  }
  return sum;
}

void write_stack_changes(TerminalWriter& terminal, const TextOptions& options,
                         const std::vector<analysis::StackChange>& changes, size_t shown) {
  SiteTable table(change_columns(), options);
  for (const auto& change : std::span(changes).first(shown)) table.add(change_cells(change), change.site);
  std::vector<std::string> rest = change_cells(sum_from(changes, shown));
  rest.back().clear();
  table.add_rest(std::move(rest), changes.size() - shown);
  terminal.table(table.take());
}

}  // namespace

void write_responsible(TerminalWriter& terminal, const analysis::Verdict& verdict,
                       const TextOptions& options) {
  std::string parts;
  for (const Change& part : verdict.parts) {
    parts += fmt::format("{}{}{}{} {}", parts.empty() ? "" : ", ", part.estimated ? "~" : "",
                         verdict.baseline_bytes ? "+" : "", bytes_text(part.delta()), part.name);
  }
  if (!parts.empty()) terminal.note(parts);

  const auto& changes = verdict.responsible;
  const size_t shown = notable_count(options, kManyRows, changes);
  if (verdict.baseline_bytes) return write_stack_changes(terminal, options, changes, shown);
  SiteTable table({{"bytes"}}, options);
  const auto cell = [](const Change& change) {
    return (change.estimated ? "~" : "") + bytes_text(change.new_value);
  };
  for (const auto& change : std::span(changes).first(shown)) table.add({cell(change)}, change.site);
  table.add_rest({cell(sum_from(changes, shown))}, changes.size() - shown);
  terminal.table(table.take());
}

}  // namespace text

void write_diff_text(std::ostream& out, const analysis::Diff& diff, const TextOptions& options) {
  using analysis::Change;
  TerminalWriter terminal(out, options.style);
  if (diff.estimated) terminal.line("Recorded with --sample: figures marked ~ are estimates.");
  for (const std::string& warning : diff.warnings) terminal.paragraph("Warning: ", warning, Tone::caution);

  std::vector<Change> totals = diff.totals;
  std::erase_if(totals, [](const Change& change) { return change.old_value == 0 && change.new_value == 0; });
  for (Change& change : totals) change.name = text::total_label(change.name);
  if (!diff.is_summed)
    std::erase_if(totals, [](const Change& change) { return change.name == text::kPssLabel; });
  text::write_changes(terminal, "Totals", totals, totals.size(),
                      diff.is_summed ? "peak RSS is the largest process's; the others are sums" : "");
  if (!diff.recorded) return terminal.heading("Stacks", "not recorded");

  terminal.heading(fmt::format("Stacks, by {}", info(diff.metric).name),
                   diff.stacks.empty() ? "no change" : "");
  text::write_stack_changes(terminal, options, diff.stacks,
                            text::notable_count(options, text::kChangeRows, diff.stacks));
  std::vector<Change> parts = diff.categories;
  for (Change& part : parts) {
    const auto index = std::ranges::find(capture::kRssPartNames, part.name) - capture::kRssPartNames.begin();
    part.name = analysis::rss_label(static_cast<capture::RssPart>(index), {});
  }
  text::write_changes(terminal, "Resident memory at the peak", parts,
                      text::notable_count(options, text::kManyRows, parts));
  text::write_changes(terminal, "Tensors at their peak", diff.buffers,
                      text::notable_count(options, text::kManyRows, diff.buffers));
  text::write_by_unit(terminal, options, diff.operations,
                      {"Operations, by calls", "Operations, by bytes allocated", "Operations, by self time"});
  text::write_by_unit(terminal, options, diff.counters,
                      {"Counters", "Counters of bytes", "Counters of time"});
}

}  // namespace memtally::report
