// The text report's sections on host memory.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "analysis/growers.hpp"
#include "analysis/names.hpp"
#include "analysis/overview.hpp"
#include "analysis/owners.hpp"
#include "analysis/rss.hpp"
#include "report/text_sections.hpp"

namespace memtally::report::text {
namespace {

using analysis::Owner;

std::string bar(double part, double whole) {
  constexpr double kFull = 20;
  std::string blocks;
  for (long left = std::lround(kFull * std::min(part / whole, 1.0)); left > 0; --left) blocks += "█";
  return blocks.empty() ? "▏" : blocks;
}

std::string file_text(const capture::ResidentFile& file) {
  return fmt::format("{} {}", analysis::base_name(file.path), bytes_text(file.resident_bytes));
}

uint64_t first_value(const Owner& owner) { return owner.values[0]; }

std::vector<analysis::StackValue> main_values(const Context& context, Metric metric) {
  return stack_values(analysis::Selection(context.job, context.main), metric);
}

/// Lists the leading owners with the `cells` of their values, then the sums of the others.
void write_owner_table(const Context& context, std::vector<Column> columns, const std::vector<Owner>& all,
                       size_t shown, auto cells) {
  SiteTable table(std::move(columns), context.options);
  for (size_t i = 0; i < shown; ++i) table.add(cells(all[i].values), all[i].site);
  if (shown < all.size())
    table.add_rest(cells(summed_values(std::span(all).subspan(shown))), all.size() - shown);
  context.sheet.table(table.take());
}

}  // namespace

void write_rss(const Context& context) {
  const Process& process = context.main;
  if (!process.peak_picture) return;
  const capture::Picture& picture = process.peak_picture->picture;
  const uint64_t total = picture.total();
  if (total == 0) return;
  std::string note = fmt::format("{} at {}", bytes_text(total), duration_text(picture.time_ns));
  if (picture.swap_bytes > 0) note += fmt::format(", and {} more in swap", bytes_text(picture.swap_bytes));
  if (process.peak_picture->coarse) note += " (coarse: pages could not be told apart)";
  context.sheet.heading("Resident memory at the peak", note);

  Table table{{{}, {}, {"", Fit::whole, Tone::accent}, {"", Fit::whole}, {"", Fit::prose, Tone::faint}}};
  const auto rows = analysis::rss_rows(process);
  const size_t shown =
      shown_count(context.options, rows.size(), rows, std::mem_fn(&analysis::RssRow::bytes), total);
  uint64_t rest = 0;
  std::string rest_labels;
  for (size_t i = 0; i < rows.size(); ++i) {
    const analysis::RssRow& row = rows[i];
    if (i >= shown && !context.options.rows) {
      rest += row.bytes;
      rest_labels += (rest_labels.empty() ? "" : ", ") + row.label;
      continue;
    }
    const bool split = row.part == capture::RssPart::heap_live || row.part == capture::RssPart::heap_free;
    Table::Row& line = table.add({split ? context.estimate(bytes_text(row.bytes)) : bytes_text(row.bytes),
                                  share_text(row.bytes, total), bar(row.bytes, total), row.label, ""});
    for (size_t file = 0; file < std::min(row.files.size(), context.rows(kFewRows)); ++file) {
      if (file == 0 || !context.options.rows) {
        line.cells.back() += (file == 0 ? "" : ", ") + file_text(row.files[file]);
      } else {
        table.add({"", "", "", "", file_text(row.files[file])});
      }
    }
  }
  if (rest > 0)
    table.add({bytes_text(rest), share_text(rest, total), bar(rest, total), "the rest", rest_labels});
  context.sheet.table(std::move(table));
}

void write_owners(const Context& context) {
  const Process& process = context.main;
  const auto all = analysis::peak_owners(context.job, process, context.options.depth);
  if (all.empty()) return;
  const bool pictured = process.peak_picture.has_value();
  context.sheet.heading(
      "Owners", fmt::format("{} requested at {}{}", context.estimate(bytes_text(process.totals.peak_bytes)),
                            duration_text(process.peak_time_ns),
                            pictured ? ", beside what they had resident at peak RSS" : ""));
  const auto weight = [](const Owner& owner) { return std::max(owner.values[0], owner.values[1]); };
  // One sparse giant must not make those that fill the memory look negligible.
  const uint64_t whole =
      pictured ? std::min(process.totals.peak_bytes, process.peak_rss_bytes) : process.totals.peak_bytes;
  write_owner_table(context, {{"requested"}, {"resident"}}, all,
                    shown_count(context.options, kManyRows, all, weight, whole),
                    [&](const std::vector<uint64_t>& values) -> std::vector<std::string> {
                      return {context.estimate(bytes_text(values[0])),
                              pictured ? context.estimate(bytes_text(values[1])) : ""};
                    });
}

void write_growth(const Context& context) {
  const auto all = growers(context.selection, context.options.depth);
  if (all.empty()) return;
  context.sheet.heading("Growth", "live bytes that keep rising, even if they are freed before exit");
  SiteTable table({{"gained"}, {"rate"}, {"process", Fit::name}}, context.options);
  const size_t shown =
      shown_count(context.options, kFewRows, all, std::mem_fn(&analysis::Growth::bytes), all[0].bytes);
  for (size_t i = 0; i < shown; ++i) {
    table.add({context.estimate(bytes_text(all[i].bytes)), context.estimate(rate_text(all[i])),
               context.selection.processes.size() > 1 ? process_label(context.job, *all[i].process) : ""},
              all[i].site);
  }
  uint64_t rest = 0;
  for (size_t i = shown; i < all.size(); ++i) rest += all[i].bytes;
  table.add_rest({context.estimate(bytes_text(rest)), "", ""}, all.size() - shown);
  context.sheet.table(table.take());
}

void write_leaks(const Context& context) {
  const Process& process = context.main;
  if (process.totals.leaked_bytes == 0) return;
  const analysis::Leaks leaks = find_leaks(context.job.stacks, process, context.suppressions);
  std::string note = leaks.total_bytes == 0
                         ? "nothing"
                         : fmt::format("{} in {}", context.estimate(bytes_text(leaks.total_bytes)),
                                       context.estimate(count_text(leaks.total_blocks, "block")));
  if (leaks.suppressed_bytes > 0) {
    note += fmt::format(", and {} that is suppressed", context.estimate(bytes_text(leaks.suppressed_bytes)));
  }
  const bool ended_itself =
      process.ending == capture::Ending::exited || process.ending == capture::Ending::vanished;
  context.sheet.heading(ended_itself ? "Never freed" : "Live at the end", note);

  const auto all = owners(context.job.stacks, {leaks.bytes, leaks.blocks}, context.options.depth);
  write_owner_table(
      context, {{"bytes"}, {"blocks"}}, all,
      shown_count(context.options, kFewRows, all, first_value, leaks.total_bytes),
      [&](const std::vector<uint64_t>& values) -> std::vector<std::string> {
        return {context.estimate(bytes_text(values[0])), context.estimate(count_text(values[1]))};
      });
  if (context.suppressions.patterns.empty()) return;
  Table used{{{"suppressed"}, {"by", Fit::name}}};
  for (const auto& [pattern, bytes] : leaks.by_suppression)
    used.add({context.estimate(bytes_text(bytes)), pattern});
  context.sheet.table(std::move(used));
}

void write_churn(const Context& context) {
  // A few allocations cost no time worth saving.
  constexpr uint64_t kNotableCalls = 1000;
  const capture::HeapTotals& totals = context.main.totals;
  if (totals.allocations < (context.options.rows ? 1 : kNotableCalls)) return;
  context.sheet.heading("Churn",
                        fmt::format("{} asked for {}; {} were freed at once",
                                    context.estimate(count_text(totals.allocations, "call")),
                                    context.estimate(bytes_text(totals.allocated_bytes)),
                                    context.estimate(share_text(totals.temporary, totals.allocations))));
  const auto all = owners(context.job.stacks,
                          {main_values(context, Metric::allocations), main_values(context, Metric::allocated),
                           main_values(context, Metric::temporary)},
                          context.options.depth);
  write_owner_table(context, {{"calls"}, {"bytes"}, {"at once"}}, all,
                    shown_count(context.options, kFewRows, all, first_value, totals.allocations),
                    [&](const std::vector<uint64_t>& values) -> std::vector<std::string> {
                      return {context.estimate(count_text(values[0])),
                              context.estimate(bytes_text(values[1])),
                              context.estimate(share_text(values[2], values[0]))};
                    });
}

}  // namespace memtally::report::text
