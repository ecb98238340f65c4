// The sections that any heap has.
#include <fmt/core.h>

#include "analysis/memory/growers.hpp"
#include "analysis/memory/holders.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/memory/library_caches.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/stacks/callers.hpp"
#include "analysis/stacks/names.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {
namespace {

using analysis::Leaders;
using analysis::Owner;

/// "85% from f (a.c:3) through g", in place of a table.
std::string leader_text(const Subject& subject, const Owner& owner, uint64_t whole,
                        std::string_view of = "") {
  return fmt::format("{}{} from {}{}", subject.estimate(share_text(owner.values[0], whole)), of,
                     owner.site.head(), owner.site.via.empty() ? "" : " through " + owner.site.via);
}

/// Where no few lines own much, their callers may.
void add_heavy_callers(Table& table, const Subject& subject) {
  std::string list;
  for (const auto& [symbol, bytes] :
       heavy_callers(subject.job().stacks, subject.values(StackMetric::peak), kFewRows)) {
    list +=
        fmt::format("{}{} under {}", list.empty() ? "" : ", ",
                    subject.estimate(share_text(bytes, subject.heap().totals.peak_bytes)), symbol->function);
  }
  if (!list.empty()) table.remarks.push_back(fmt::format("It is spread thinly. By caller: {}.", list));
}

std::string_view suppressed_text(const analysis::Leaks& leaks) {
  const auto& [name, bytes] =
      *std::ranges::max_element(leaks.by_suppression, {}, [](const auto& each) { return each.second; });
  if (bytes >= leaks.suppressed_bytes - leaks.suppressed_bytes / 10) {
    if (name == analysis::kImportSuppression) return "that Python's imports keep";
    if (name == analysis::kArenaSuppression) return "in allocators' arenas";
    if (name == analysis::kRuntimeSuppression) return "that the C and C++ runtimes keep";
  }
  return "that is suppressed";
}

void add_suppressions(Table& table, const Subject& subject, const analysis::Leaks& leaks) {
  const std::vector<std::string>& patterns = subject.suppressions.patterns;
  if (patterns.empty() && !subject.extent.rows) return;
  for (const auto& [pattern, bytes] : leaks.by_suppression)
    table.remarks.push_back(
        fmt::format("{} is suppressed by {}.", subject.estimate(bytes_text(bytes)), pattern));
  const auto idle =
      std::ranges::count_if(patterns, [&](const auto& each) { return !leaks.by_suppression.contains(each); });
  if (idle > 0)
    table.remarks.push_back(count_text(static_cast<uint64_t>(idle), "suppression") + " went unused.");
}

/// Outermost first, named as in folded stacks.
Cell stack_cell(const Job& job, analysis::StackId stack) {
  std::vector<std::string> names;
  for (const analysis::Symbol* frame : job.stacks.frames(stack)) names.push_back(frame->name);
  return {names};
}

std::string_view kind_name(capture::SeriesKind kind) {
  using capture::SeriesKind;
  constexpr std::array kMeasured = {"pages", "thread_stacks", "shared_memory", "processes", "unknown"};
  if (kind < SeriesKind::filling) return "blocks";
  return kMeasured.at(static_cast<size_t>(kind) - static_cast<size_t>(SeriesKind::filling));
}

/// People read it only where there are heaps to tell apart.
Cell heap_cell(const Heap& heap, bool is_shown) {
  return {heap.name, false, is_shown ? heap.name : "", &heap};
}

}  // namespace

void add_owners(Table& table, const Leaders& all, size_t shown, bool is_estimate) {
  const auto cells = [&](const std::vector<uint64_t>& values, bool is_sampled_site = false) {
    Row row;
    for (const uint64_t value : values) row.push_back({value, is_estimate || is_sampled_site});
    return row;
  };
  table.columns.push_back({"", "site", Kind::site});
  for (const Owner& owner : std::span(all.owners).first(shown))
    table.rows.emplace_back(cells(owner.values, owner.site.is_estimate)).push_back({owner.site});
  table.left_out = all.count_after(shown);
  table.rest = cells(all.values_after(shown));
}

Table owners_table(const Subject& subject) {
  using analysis::kAtPeak;
  using analysis::kResident;
  const Extent& extent = subject.extent;
  const uint64_t peak_bytes = subject.heap().totals.peak_bytes;
  Leaders found = peak_leaders(subject.only(), extent.rows_or(kManyRows), extent.depth);
  std::vector<Owner>& all = found.owners;
  if (all.empty()) return {};

  uint64_t whole = memory_weight(Owner{.values = found.other_values});
  for (const Owner& owner : all) whole += memory_weight(owner);
  size_t shown = extent.shown(kManyRows, all, analysis::memory_weight, whole);
  // The largest request has a row, even if little of it was ever touched.
  const auto giant = std::ranges::max_element(all, {}, first_value);
  if (!extent.rows && giant >= all.begin() + shown && giant->values[kAtPeak] > peak_bytes / 10) {
    shown = std::min(shown + 1, kManyRows);
    std::rotate(all.begin() + shown - 1, giant, giant + 1);
  }

  const bool has_snapshot = subject.process.peak_snapshot && subject.heap().is_host();
  // Requests may have peaked at a moment that the snapshot of peak RSS does not stand for.
  const bool peaks_differ = !has_snapshot || whole - found.values_after(0)[kResident] > peak_bytes / 10;
  const std::string moment = subject.time_text(subject.heap().peak_time_ns);
  const std::string peak =
      fmt::format("when requests peaked ({}{})", subject.estimate(bytes_text(peak_bytes)),
                  subject.heap().has_history ? " at " + moment : "");
  Table table{"Owners",
              !has_snapshot  ? peak
              : peaks_differ ? "at peak RSS, and " + peak
                             : "at peak RSS",
              {{has_snapshot ? "at " + moment : "requested", "peak_bytes", Kind::bytes,
                peaks_differ ? Column::bar : Column::detail},
               {"resident", "resident_bytes", Kind::bytes, Column::bar},
               {"requested", "requested_bytes", Kind::bytes, Column::bar}},
              "",
              StackMetric::peak};
  add_owners(table, found, shown, subject.selection.is_sampled());
  // What was resident comes first, as it orders the rows.
  const auto arrange = [](auto& three) { std::rotate(three.begin(), three.begin() + 1, three.begin() + 3); };
  arrange(table.columns);
  table.rows.push_back(table.rest);
  for (Row& row : table.rows) {
    arrange(row);
    if (!has_snapshot) row[0] = row[1] = {};
  }
  table.rest = table.rows.back();
  table.rows.pop_back();

  if (const uint64_t folded = analysis::folded_totals(subject.job(), subject.heap()).peak_bytes;
      folded > (extent.wants_more() ? 0 : peak_bytes / 100)) {
    table.remarks.push_back(fmt::format(
        "{} of the peak is in small blocks whose stacks are folded; run --all-stacks keeps them whole.",
        share_text(folded, peak_bytes)));
  }
  for (const Owner& owner : std::span(all).first(shown)) {
    const analysis::LibraryCache* cache = cache_of(subject.job().stacks, owner.stack);
    if (cache == nullptr || owner.values[kAtPeak] < peak_bytes / 10) continue;
    table.remarks.push_back(
        fmt::format("What {} has is in {}. {}", owner.site.head(), cache->name, cache->remedy));
    break;
  }
  const auto is_borrowed = [](const Owner& owner) {
    return owner.site.thread != nullptr && owner.site.thread->name == capture::kBorrowedMarker;
  };
  if (std::ranges::any_of(std::span(all).first(shown), is_borrowed))
    table.remarks.emplace_back(
        "[borrowed]: a library's own thread allocated it, while that line waited for the library.");
  if (shown == 0 || extent.wants_more()) return table;
  if (const analysis::Symbol& first = *all[0].site.frames[0]; !first.is_named && !first.module.empty()) {
    table.remarks.push_back(
        fmt::format("{} has no names here. Give its debug file to memtally symbolize, or build it with -g.",
                    analysis::base_name(first.module)));
  } else if (found.values_after(shown)[kAtPeak] > peak_bytes / 2) {
    add_heavy_callers(table, subject);
  }
  return table;
}

Table leaks_table(const Subject& subject) {
  const Process& process = subject.process;
  const Heap& heap = subject.heap();
  if (!process.not_recorded.empty()) return {};
  const analysis::Leaks leaks = find_leaks(subject.job(), process, heap, subject.suppressions);
  const Leaders found = leaders(subject.job().stacks, {leaks.bytes, leaks.blocks},
                                subject.extent.rows_or(kFewRows), subject.extent.depth);
  Table table{
      analysis::had_time_to_free(process) ? "Never freed" : "Live at the end",
      found.owners.empty()
          ? "nothing"
          : marked(bytes_text(leaks.total_bytes), leaks.has_estimates || subject.selection.is_sampled()),
      {{"bytes", "bytes", Kind::bytes, Column::bar}, {"blocks", "blocks", Kind::count, Column::sparse}},
      leaks.suppressed_bytes > 0 ? "The flame graph also has what is suppressed." : "",
      StackMetric::leaked};
  if (leaks.total_blocks > 0)
    table.note += " in " + subject.estimate(count_text(leaks.total_blocks, "block"));
  if (leaks.suppressed_bytes > 0)
    table.note += fmt::format(", besides {} {}", subject.estimate(bytes_text(leaks.suppressed_bytes)),
                              suppressed_text(leaks));
  if (!process.heap_gaps.empty()) table.note += ", among the allocations that were seen";
  if (!subject.extent.is_crowded || leaks.total_bytes >= heap.totals.peak_bytes / 10) {
    add_owners(table, found, subject.extent.shown(kFewRows, found.owners, first_value, leaks.total_bytes),
               subject.selection.is_sampled());
  } else if (leaks.total_bytes >= analysis::kMiB) {
    table.note += "; " + leader_text(subject, found.owners[0], leaks.total_bytes);
  }
  for (Row& row : table.rows) {
    if (!heap.has_history) row[1] = {};
  }
  add_suppressions(table, subject, leaks);
  return table;
}

Table churn_table(const Subject& subject) {
  // A few allocations cost no time worth saving.
  constexpr uint64_t kNotableCalls = 10'000;
  const Extent& extent = subject.extent;
  const capture::HeapTotals& totals = subject.heap().totals;
  if (totals.allocations == 0) return {};
  Table table{"Churn",
              fmt::format("{} for {}", subject.estimate(count_text(totals.allocations, "call")),
                          subject.estimate(bytes_text(totals.allocated_bytes))),
              {{"calls", "allocations", Kind::count, Column::bar},
               {"bytes", "allocated_bytes", Kind::bytes},
               {"temporary", "temporary_blocks", Kind::count, Column::sparse}},
              "",
              StackMetric::allocations};
  const auto calls = subject.values(StackMetric::allocations);
  if (extent.is_crowded || (totals.allocations < kNotableCalls && !extent.wants_more())) {
    const auto all = leaders(subject.job().stacks, {calls}, 1).owners;
    if (!all.empty()) table.note += "; " + leader_text(subject, all[0], totals.allocations, " of the calls");
    return table;
  }
  if (subject.heap().has_history) {
    table.note += fmt::format("; {} were temporary, freed before the next allocation",
                              subject.estimate(share_text(totals.temporary, totals.allocations)));
  }
  const Leaders found =
      leaders(subject.job().stacks,
              {calls, subject.values(StackMetric::allocated), subject.values(StackMetric::temporary)},
              extent.rows_or(kFewRows), extent.depth);
  add_owners(table, found, extent.shown(kFewRows, found.owners, first_value, totals.allocations),
             subject.selection.is_sampled());
  return table;
}

Table heap_sites_table(const Subject& subject, const Heap& heap) {
  const Selection one = subject.selection.only(subject.process, heap);
  const size_t rows = subject.extent.rows_or(kManyRows);
  const Leaders found =
      leaders(one.job.stacks, {stack_values(one, StackMetric::peak), stack_values(one, StackMetric::leaked)},
              rows, subject.extent.depth);
  Table table{
      "Sites",
      "",
      {{"at peak", "peak_bytes", Kind::bytes}, {"never freed", "leaked_bytes", Kind::bytes, Column::sparse}}};
  // A leak has a row even if it held little at the peak.
  add_owners(table, found,
             heap.totals.leaked_bytes > 0 ? std::min(found.owners.size(), rows)
                                          : subject.extent.shown(kFewRows, found.owners, first_value));
  return table;
}

Table growth_table(const Subject& subject, const Selection& processes) {
  using analysis::Grower;
  std::vector<Grower> all = growers(processes, subject.extent.depth);
  const uint64_t least = std::min(analysis::kNotableGrowthBytes, subject.heap().totals.peak_bytes / 20);
  std::erase_if(all, [&](const Grower& each) {
    return !subject.extent.wants_more() && analysis::total_growth(*each.process, *each.heap).bytes < least;
  });
  if (all.empty()) return {};
  const auto any = [&](auto holds) { return std::ranges::any_of(all, holds); };
  const bool is_elsewhere = any([&](const Grower& each) { return each.process != &subject.process; });
  const bool is_in_other_heaps =
      any([&](const Grower& each) { return each.heap->name != subject.heap().name; });
  const auto is_estimate = [&](const Grower& each) {
    return each.site.is_estimate || (each.heap->is_host() && processes.job.is_sampled());
  };

  Table table{"Growth",
              "live bytes that keep rising, even if they are freed before exit",
              {{"gained", "bytes", Kind::bytes, Column::bar},
               {"rate", "bytes_per_second", Kind::bytes},
               {"", "bytes_per_step", Kind::bytes, Column::json_only},
               {"", "kind", Kind::label, Column::json_only},
               {"live bytes", "", Kind::trend, Column::detail},
               {"heap", "heap", Kind::name},
               {"process", "", Kind::name},
               {"", "", Kind::site},
               {"", "stack", Kind::name, Column::json_only},
               {"held by", "holder", Kind::name, Column::detail}},
              "",
              StackMetric::growth};
  table.add_rows(all, subject.extent.shown(kFewRows, all, &Grower::bytes), [&](const Grower& each) {
    return Row{{each.bytes, is_estimate(each)},
               worded(each.bytes_per_second, rate_text(each), is_estimate(each)),
               known(each.bytes_per_step),
               {std::string(kind_name(each.kind))},
               {site_history(processes.job, each)},
               heap_cell(*each.heap, is_in_other_heaps),
               {is_elsewhere ? process_label(processes.job, *each.process) : ""},
               {each.site},
               stack_cell(processes.job, each.stack),
               known(holder_of(processes.job, *each.process, each.site, each.bytes, subject.extent.depth)
                         .value_or(analysis::Holding())
                         .title)};
  });
  const auto rest = std::span(all).subspan(table.rows.size());
  if (!rest.empty() &&
      std::ranges::all_of(rest, [&](const Grower& each) { return each.heap->name == rest[0].heap->name; })) {
    uint64_t bytes = 0;
    for (const Grower& each : rest) bytes += each.bytes;
    table.rest = {{bytes, is_estimate(rest[0])}};
  }
  return table;
}

Table failures_table(const Subject& subject, std::span<const Heap* const> heaps) {
  Table table{"Failures",
              "requests that were refused, which are in no total",
              {{"last request", "bytes", Kind::bytes},
               {"times", "count", Kind::count},
               {"live by then", "live_bytes", Kind::bytes},
               {"heap", "heap", Kind::name},
               {"", "is_recovered", Kind::label},
               {"", "", Kind::site},
               {"", "stack", Kind::name, Column::json_only}}};
  for (const Heap* heap : heaps) {
    table.add_rows(heap->failures, subject.extent.rows_or(kFewRows),
                   [&](const capture::FailedRequest& failure) {
                     return Row{{failure.bytes},
                                {failure.count},
                                {failure.live_bytes},
                                heap_cell(*heap, true),
                                worded(failure.is_recovered, failure.is_recovered ? "recovered" : ""),
                                {site_of(subject.job().stacks, failure.stack)},
                                stack_cell(subject.job(), failure.stack)};
                   });
  }
  return table;
}

Table heaps_table(const Subject& subject) {
  const Process& process = subject.process;
  Table table{process.named_heaps.empty() ? "" : "Heaps",
              "they can nest, so they do not add up; --heap NAME shows one",
              {{"peak", "peak_bytes", Kind::bytes, Column::bar},
               {"growth", "growth_bytes", Kind::bytes, Column::bar | Column::sparse},
               {"live at the end", "leaked_bytes", Kind::bytes},
               {"allocations", "allocations", Kind::count},
               {"heap", "name", Kind::frame},
               {"parent", "parent", Kind::name},
               {"device", "device", Kind::aside}}};
  if (!process.not_recorded.empty()) return table;
  std::vector<const Heap*> heaps = analysis::heaps_of(process);
  std::stable_sort(heaps.begin() + 1, heaps.end(),
                   [](const Heap* a, const Heap* b) { return a->totals.peak_bytes > b->totals.peak_bytes; });
  table.add_rows(heaps, subject.extent.rows_or(kManyRows), [&](const Heap* heap) {
    const bool is_estimate = heap->is_sampled || (heap->is_host() && subject.job().is_sampled());
    return Row{{heap->totals.peak_bytes, is_estimate},
               heap->has_history ? Cell{analysis::total_growth(process, *heap).bytes, is_estimate}
                                 : worded({}, "not recorded"),
               {heap->totals.leaked_bytes, is_estimate},
               {heap->totals.allocations, is_estimate},
               heap_cell(*heap, true),
               known(heap->parent),
               known(heap->device)};
  });
  return table;
}

}  // namespace memtally::report
