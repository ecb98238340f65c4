// The text report's sections on host memory.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "analysis/memory/growers.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/callers.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/owners.hpp"
#include "report/text/text_sections.hpp"

namespace memtally::report::text {
namespace {

using analysis::Owner;

std::string bar(uint64_t part, uint64_t whole, size_t width) {
  const double share = std::min(static_cast<double>(part) / static_cast<double>(whole), 1.0);
  std::string blocks;
  for (long left = std::lround(share * (width < 100 ? 10 : 20)); left > 0; --left) blocks += "█";
  return blocks.empty() ? "▏" : blocks;
}

void add_item(std::string& list, std::string_view name, uint64_t bytes) {
  list += fmt::format("{}{} {}", list.empty() ? "" : ", ", name, bytes_text(bytes));
}

std::vector<analysis::StackValue> main_values(const Context& context, StackMetric metric) {
  return stack_values(analysis::Selection(context.job, context.main), metric);
}

/// Lists the leading owners with the `cells` of their values, then the sums of the others.
void write_owner_table(const Context& context, std::vector<Column> columns, const analysis::Leaders& all,
                       size_t shown, auto cells) {
  SiteTable table(std::move(columns), context.options);
  for (size_t i = 0; i < shown; ++i) table.add(cells(all.owners[i].values), all.owners[i].site);
  const std::vector<uint64_t> rest = all.values_after(shown);
  if (cells(rest) != cells(std::vector<uint64_t>(rest.size())))
    table.add_rest(cells(rest), all.count_after(shown));
  context.terminal.table(table.take());
}

/// "85% from f (a.c:3) through g", in place of a table.
std::string leader_text(const Context& context, const Owner& owner, uint64_t whole) {
  return fmt::format("{} from {}{}", context.estimate(share_text(owner.values[0], whole)), owner.site.head(),
                     owner.site.via.empty() ? "" : " through " + owner.site.via);
}

std::string snapshot_note(const Context& context) {
  const Process& process = context.main;
  const capture::RssSnapshot& snapshot = process.peak_snapshot->snapshot;
  const uint64_t total = snapshot.total();
  std::string note = fmt::format("{} at {}", bytes_text(total), context.time_text(snapshot.time_ns));
  if (total < process.peak_rss_bytes - process.peak_rss_bytes / 50) {
    note += fmt::format(", the nearest snapshot of it ({})", share_text(total, process.peak_rss_bytes));
  }
  if (snapshot.swap_bytes > 0) note += fmt::format(", and {} more in swap", bytes_text(snapshot.swap_bytes));
  if (process.peak_snapshot->coarse) note += " (coarse: pages could not be told apart)";
  return note;
}

/// Whether requests peaked at a moment that the snapshot of peak RSS does not stand for.
bool peaks_differ(const Process& process, const analysis::Leaders& all) {
  uint64_t gone = memory_weight(Owner{.values = all.other_values}) - all.other_values[analysis::kResident];
  for (const Owner& owner : all.owners) gone += memory_weight(owner) - owner.values[analysis::kResident];
  return gone > process.totals.peak_bytes / 10;
}

std::string_view suppressed_text(const analysis::Leaks& leaks) {
  const auto& [name, bytes] =
      *std::ranges::max_element(leaks.by_suppression, {}, [](const auto& each) { return each.second; });
  if (bytes >= leaks.suppressed_bytes - leaks.suppressed_bytes / 10) {
    if (name == analysis::kImportSuppression) return "that Python's imports keep";
    if (name == analysis::kRuntimeSuppression) return "that the C and C++ runtimes keep";
  }
  return "that is suppressed";
}

/// Where no few lines own much, their callers may.
void write_callers(const Context& context) {
  const auto values = main_values(context, StackMetric::peak);
  std::string list;
  for (const auto& [symbol, bytes] : analysis::heavy_callers(context.job.stacks, values, kFewRows)) {
    list +=
        fmt::format("{}{} under {}", list.empty() ? "" : ", ",
                    context.estimate(share_text(bytes, context.main.totals.peak_bytes)), symbol->function);
  }
  if (!list.empty()) context.terminal.note(fmt::format("It is spread thinly. By caller: {}.", list));
}

}  // namespace

void write_rss(const Context& context) {
  using capture::RssPart;
  const Process& process = context.main;
  const uint64_t total = process.peak_snapshot ? process.peak_snapshot->snapshot.total() : 0;
  if (total == 0) return;
  context.terminal.heading("Resident memory at the peak", snapshot_note(context));

  Table table{{{}, {}, {"", Fit::whole, Tone::accent}, {"", Fit::whole}, {"", Fit::aside, Tone::faint}}};
  const auto add = [&](uint64_t bytes, bool is_split, const std::string& label, const std::string& remark) {
    table.add({is_split ? context.estimate(bytes_text(bytes)) : bytes_text(bytes), share_text(bytes, total),
               bar(bytes, total, context.options.style.width), label, remark});
  };
  auto rows = analysis::rss_rows(process);
  const auto small = std::stable_partition(rows.begin(), rows.end(), [&](const analysis::RssRow& row) {
    return context.options.rows || row.bytes >= total / (row.part == RssPart::untracked ? 1000 : 50);
  });
  const size_t shown = rows.end() - small > 1 ? small - rows.begin() : rows.size();
  std::ranges::stable_sort(std::span(rows).first(shown), std::greater{}, &analysis::RssRow::bytes);
  for (const analysis::RssRow& row : std::span(rows).first(shown)) {
    std::vector<std::string> remarks(1);
    for (const auto& file : std::span(row.files).first(std::min(row.files.size(), context.rows(kFewRows)))) {
      if (context.options.rows && !remarks.back().empty()) remarks.emplace_back();
      add_item(remarks.back(), analysis::base_name(file.path), file.resident_bytes);
    }
    if (row.part == RssPart::anonymous_maps && analysis::is_python(process.executable)) {
      remarks[0] = "including Python's small objects";
    }
    add(row.bytes, analysis::is_heap(row.part), row.label, remarks[0]);
    for (const std::string& remark : std::span(remarks).subspan(1)) table.add({"", "", "", "", remark});
  }
  uint64_t rest = 0;
  std::string parts;
  for (const analysis::RssRow& row : std::span(rows).subspan(shown)) {
    rest += row.bytes;
    parts += (parts.empty() ? "" : ", ") + row.label;
  }
  if (rest > 0) add(rest, false, "the rest", parts);
  context.terminal.table(std::move(table));
}

void write_owners(const Context& context) {
  using analysis::kAtPeak;
  const Process& process = context.main;
  auto found = analysis::peak_leaders(context.job, process, context.rows(kManyRows), context.options.depth);
  std::vector<Owner>& all = found.owners;
  if (all.empty()) return;
  const bool has_snapshot = process.peak_snapshot.has_value();
  const bool apart = !has_snapshot || peaks_differ(process, found);
  const std::string moment = context.time_text(process.peak_time_ns);
  const std::string peak = fmt::format("when requests peaked ({} at {})",
                                       context.estimate(bytes_text(process.totals.peak_bytes)), moment);
  context.terminal.heading("Owners", !has_snapshot ? peak
                                     : apart       ? "at peak RSS, and " + peak
                                                   : "at peak RSS");

  uint64_t whole = memory_weight(Owner{.values = found.other_values});
  for (const Owner& owner : all) whole += memory_weight(owner);
  size_t shown = shown_count(context.options, kManyRows, all, analysis::memory_weight, whole);
  // The largest request has a row, even if little of it was ever touched.
  const auto giant = std::ranges::max_element(all, {}, first_value);
  if (shown > 0 && giant >= all.begin() + shown && giant->values[kAtPeak] > process.totals.peak_bytes / 10) {
    shown = std::min(shown + 1, context.rows(kManyRows));
    std::rotate(all.begin() + shown - 1, giant, giant + 1);
  }
  write_owner_table(context, {{"resident"}, {"requested"}, {has_snapshot ? "at " + moment : "requested"}},
                    found, shown, [&](const std::vector<uint64_t>& values) -> std::vector<std::string> {
                      const auto cell = [&](bool wanted, size_t column) {
                        return wanted ? context.estimate(bytes_text(values[column])) : "";
                      };
                      return {cell(has_snapshot, analysis::kResident),
                              cell(has_snapshot, analysis::kRequested), cell(apart, kAtPeak)};
                    });
  if (shown == 0 || context.wants_more()) return;
  if (const analysis::Symbol& first = *all[0].site.frames[0]; !first.is_named && !first.module.empty()) {
    context.terminal.note(
        fmt::format("{} has no names here. Install its debug symbols, or build it with -g, and "
                    "record again.",
                    analysis::base_name(first.module)));
  } else if (summed_values(std::span(all).first(shown))[kAtPeak] < process.totals.peak_bytes / 2) {
    write_callers(context);
  }
}

void write_growth(const Context& context, bool is_told) {
  auto all = growers(context.selection, context.options.depth);
  const uint64_t least = std::min(analysis::kNotableGrowthBytes, context.main.totals.peak_bytes / 20);
  std::erase_if(all, [&](const analysis::Grower& grower) {
    return !context.wants_more() && analysis::total_growth(*grower.process).bytes < least;
  });
  if (all.empty()) return;
  uint64_t total = 0;
  for (const analysis::Grower& grower : all) total += grower.bytes;
  const size_t shown =
      shown_count(context.options, kFewRows, all, std::mem_fn(&analysis::Growth::bytes), total);
  if (is_told && shown == 1 && !context.wants_more()) return;

  context.terminal.heading("Growth", "live bytes that keep rising, even if they are freed before exit");
  const bool elsewhere =
      std::ranges::any_of(all, [&](const auto& each) { return each.process != &context.main; });
  SiteTable table({{"gained"}, {"rate"}, {"process", Fit::name}}, context.options);
  for (const analysis::Grower& grower : std::span(all).first(shown)) {
    table.add({context.estimate(bytes_text(grower.bytes)), context.estimate(rate_text(grower)),
               elsewhere ? process_label(context.job, *grower.process) : ""},
              grower.site);
    total -= grower.bytes;
  }
  table.add_rest({context.estimate(bytes_text(total)), "", ""}, all.size() - shown);
  context.terminal.table(table.take());
}

void write_leaks(const Context& context) {
  const Process& process = context.main;
  if (!process.not_recorded.empty()) return;
  const analysis::Leaks leaks = find_leaks(context.job, process, context.suppressions);
  const auto found =
      leaders(context.job.stacks, {leaks.bytes, leaks.blocks}, context.rows(kFewRows), context.options.depth);
  const std::vector<Owner>& all = found.owners;
  const bool brief = context.is_crowded() && leaks.total_bytes < process.totals.peak_bytes / 10;
  std::string note = all.empty() ? "nothing"
                                 : fmt::format("{} in {}", context.estimate(bytes_text(leaks.total_bytes)),
                                               context.estimate(count_text(leaks.total_blocks, "block")));
  if (leaks.suppressed_bytes > 0) {
    note += fmt::format(", besides {} {}", context.estimate(bytes_text(leaks.suppressed_bytes)),
                        suppressed_text(leaks));
  }
  if (!process.heap_gaps.empty()) note += ", among the allocations that were seen";
  if (brief && leaks.total_bytes >= analysis::kMiB)
    note += "; " + leader_text(context, all[0], leaks.total_bytes);
  context.terminal.heading(analysis::had_time_to_free(process) ? "Never freed" : "Live at the end", note);

  if (!brief) {
    write_owner_table(
        context, {{"bytes"}, {"blocks"}}, found,
        shown_count(context.options, kFewRows, all, first_value, leaks.total_bytes),
        [&](const std::vector<uint64_t>& values) -> std::vector<std::string> {
          return {context.estimate(bytes_text(values[0])), context.estimate(count_text(values[1]))};
        });
  }
  if (context.suppressions.patterns.empty() && !context.options.rows) return;
  Table used{{{"suppressed"}, {"by", Fit::name}}};
  for (const auto& [pattern, bytes] : leaks.by_suppression) {
    used.add({context.estimate(bytes_text(bytes)), pattern});
  }
  context.terminal.table(std::move(used));
  const auto idle = std::ranges::count_if(context.suppressions.patterns, [&](const std::string& pattern) {
    return !leaks.by_suppression.contains(pattern);
  });
  if (idle > 0)
    context.terminal.note(count_text(static_cast<uint64_t>(idle), "suppression") + " went unused.");
}

void write_churn(const Context& context) {
  // A few allocations cost no time worth saving.
  constexpr uint64_t kNotableCalls = 10'000;
  const capture::HeapTotals& totals = context.main.totals;
  if (totals.allocations == 0) return;
  const std::string note = fmt::format("{} for {}", context.estimate(count_text(totals.allocations, "call")),
                                       context.estimate(bytes_text(totals.allocated_bytes)));
  const auto calls = main_values(context, StackMetric::allocations);
  if (context.is_crowded() || (totals.allocations < kNotableCalls && !context.wants_more())) {
    const auto all = leaders(context.job.stacks, {calls}, 1).owners;
    return context.terminal.heading(
        "Churn", all.empty() ? note : note + "; " + leader_text(context, all[0], totals.allocations));
  }
  context.terminal.heading("Churn",
                           fmt::format("{}; {} were temporary, freed before the next allocation", note,
                                       context.estimate(share_text(totals.temporary, totals.allocations))));
  const auto all = leaders(
      context.job.stacks,
      {calls, main_values(context, StackMetric::allocated), main_values(context, StackMetric::temporary)},
      context.rows(kFewRows), context.options.depth);
  write_owner_table(context, {{"calls"}, {"bytes"}, {"temporary"}}, all,
                    shown_count(context.options, kFewRows, all.owners, first_value, totals.allocations),
                    [&](const std::vector<uint64_t>& values) -> std::vector<std::string> {
                      return {context.estimate(count_text(values[0])),
                              context.estimate(bytes_text(values[1])),
                              context.estimate(share_text(values[2], values[0]))};
                    });
}

}  // namespace memtally::report::text
