#include "report/sections/span.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "analysis/endings.hpp"

namespace memtally::report {
namespace {

using analysis::HeapSpan;
using analysis::StackValue;
using analysis::total_of;

/// The sites that have any of the first column.
Table sites_in_span(const Subject& subject, Table table, const analysis::Columns& columns, size_t usual) {
  const uint64_t total = total_of(columns[0]);
  table.note = total == 0 ? "nothing" : subject.estimate(bytes_text(total)) + table.note;
  analysis::Leaders found{owners(subject.job().stacks, columns, subject.extent.depth), 0,
                          std::vector<uint64_t>(columns.size())};
  std::erase_if(found.owners, [](const analysis::Owner& owner) { return first_value(owner) == 0; });
  add_owners(table, found, subject.extent.shown(usual, found.owners, first_value),
             subject.selection.is_sampled());
  table.rest.resize(1);
  return table;
}

Table change_in_span(const Subject& subject, const HeapSpan& span, Table table,
                     const std::vector<StackValue>& change, size_t usual) {
  if (!subject.job().span->from) return {};
  table.columns.push_back({"at the start", "start_bytes", Kind::bytes});
  table.columns.push_back({"at the end", "end_bytes", Kind::bytes});
  return sites_in_span(subject, std::move(table), {change, span.before, span.after}, usual);
}

/// Says what the marker stands for, in a table that shows it.
Table with_floor(Table table, const Subject& subject, const HeapSpan& span) {
  const analysis::Symbol* marker = &subject.job().stacks.innermost(subject.job().stacks.smaller());
  const auto is_smaller = [&](const Row& row) {
    return std::get<analysis::Site>(row.back().value).frames[0] == marker;
  };
  if (std::ranges::any_of(table.rows, is_smaller))
    table.remarks.push_back(
        fmt::format("{}: each held less than {}.", marker->name, bytes_text(span.floor_bytes)));
  return table;
}

std::vector<Column> span_columns(const analysis::RunSpan& span) {
  const int since = span.from ? 0 : Column::json_only;
  return {{"gained", "gained_bytes", Kind::bytes, Column::bar | since},
          {"at the start", "start_bytes", Kind::bytes, since},
          {"at the end", "end_bytes", Kind::bytes},
          {"peak", "", Kind::bytes},
          {"allocations", "allocations", Kind::count}};
}

/// Those that gained most come first.
struct SpanRows {
  std::vector<std::pair<uint64_t, Row>> rows;

  void add(const HeapSpan& span, bool is_estimate, Cell name) {
    const uint64_t gained = total_of(span.gained());
    rows.emplace_back(gained, Row{{gained, is_estimate},
                                  {total_of(span.before), is_estimate},
                                  {total_of(span.after), is_estimate},
                                  worded(span.peak.at_least, span.peak.text(), is_estimate),
                                  {span.allocations, is_estimate},
                                  std::move(name)});
  }

  void put_into(Table& table, size_t shown) {
    std::ranges::stable_sort(rows, std::greater{}, [](const auto& row) { return row.first; });
    table.add_rows(rows, shown, [](const auto& row) { return row.second; });
  }
};

}  // namespace

const Process* main_process_in_span(const Selection& selection) {
  const Process* main = nullptr;
  std::pair<uint64_t, uint64_t> most;
  const Selection inside = inside_span(selection);
  for (const Process* process : inside.processes) {
    const HeapSpan span = heap_span(selection.job, *process, selection.heap_of(*process));
    const std::pair weight(total_of(span.gained()), span.peak.at_most);
    if (main == nullptr || weight > most) std::tie(main, most) = std::pair(process, weight);
  }
  return main;
}

std::string span_end_text(const analysis::RunSpan& span) {
  return "at " + (span.to ? moment_text(span, *span.to) : "the end");
}

std::string teardown_text(const Subject& subject, const HeapSpan& span) {
  const analysis::ProcessSpan& own = subject.job().span->processes[static_cast<size_t>(subject.process.id)];
  if (!analysis::has_ended(subject.process) || own.to_ns < subject.process.end_ns) return "";
  if (own.to) return "The process ended within the span, so it holds nothing at the end.";
  if (2 * total_of(span.after) > span.peak.at_least) return "";
  return "The span includes the exit, by which most had been freed. An earlier --to shows what was held "
         "before.";
}

Table gained_table(const Subject& subject, const HeapSpan& span) {
  Table table{"Gained",
              ", by the stacks that hold more at the end",
              {{"gained", "bytes", Kind::bytes, Column::bar}},
              "",
              StackMetric::live};
  return with_floor(change_in_span(subject, span, std::move(table), span.gained(), kManyRows), subject, span);
}

Table given_back_table(const Subject& subject, const HeapSpan& span) {
  Table table{"Given back", ", by those that hold less", {{"given back", "bytes", Kind::bytes, Column::bar}}};
  return with_floor(change_in_span(subject, span, std::move(table), span.given_back(), kFewRows), subject,
                    span);
}

Table live_table(const Subject& subject, const HeapSpan& span) {
  const analysis::RunSpan& whole = *subject.job().span;
  Table table{"Live " + span_end_text(whole), "", {{"bytes", "bytes", Kind::bytes, Column::bar}}};
  if (!whole.from) table.metric = StackMetric::live;
  return with_floor(
      sites_in_span(subject, std::move(table), {span.after}, whole.from ? kFewRows : 2 * kManyRows), subject,
      span);
}

Table span_heaps_table(const Subject& subject) {
  Table table{subject.process.named_heaps.empty() ? "" : "Heaps",
              "they can nest, so they do not add up; --heap NAME shows one",
              span_columns(*subject.job().span)};
  table.columns.push_back({"heap", "name", Kind::name});
  SpanRows rows;
  for (const Heap* heap : analysis::heaps_of(subject.process)) {
    rows.add(heap_span(subject.job(), subject.process, *heap),
             subject.selection.only(subject.process, *heap).is_sampled(),
             {.value = heap->name, .link = heap});
  }
  rows.put_into(table, subject.extent.rows_or(kManyRows));
  return table;
}

Table span_processes_table(const Selection& selection, const Extent& extent) {
  const Job& job = selection.job;
  const Selection inside = inside_span(selection);
  SpanRows rows;
  for (const Process* process : inside.processes) {
    if (!process->not_recorded.empty() || analysis::is_fork_before_exec(*process)) continue;
    const Heap& heap = selection.heap_of(*process);
    rows.add(heap_span(job, *process, heap), selection.is_sampled(),
             {.value = process_label(job, *process), .link = &heap});
  }
  if (rows.rows.size() < 2) return {};
  Table table{"Processes", "", span_columns(*job.span)};
  table.columns.push_back({"process", "", Kind::name});
  rows.put_into(table, extent.rows_or(kManyRows));
  return table;
}

}  // namespace memtally::report
