// The page of `report`: a view for each of the leading processes and their heaps, and one for all processes.
#include "report/html/html.hpp"

#include <fmt/chrono.h>

#include <algorithm>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/growers.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/overview.hpp"
#include "analysis/process_tree.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/training/roles.hpp"
#include "analysis/work/devices.hpp"
#include "report/html/charts.hpp"
#include "report/sections/span.hpp"
#include "report/sections/training.hpp"

namespace memtally::report {
namespace page {
namespace {

constexpr size_t kMaxProcessViews = 24;
constexpr size_t kMaxHeapViews = 8;  ///< For each process.

std::string start_text(const capture::Run& run) {
  const auto seconds = static_cast<time_t>(run.start_unix_ns / 1'000'000'000);
  return fmt::format("{} · {:%Y-%m-%d %H:%M} UTC", run.host, fmt::gmtime(seconds));
}

Tile growth_tile(const Subject& subject) {
  const auto growth = analysis::highest_growth(subject.process, subject.selection.each_heap(subject.process));
  if (!growth.heap->has_history) return {"Growth", "not recorded"};
  if (growth.bytes == 0) return {"Growth", "none", "no stack keeps growing"};
  const bool is_estimate = growth.heap->is_host() && subject.job().is_sampled();
  const std::string size = marked(bytes_text(growth.bytes), is_estimate);
  if (growth.bytes < analysis::kNotableGrowthBytes) return {"Growth", size, "too little for a finding"};
  return {"Growth", size, marked(rate_text(growth), is_estimate) + analysis::where_text(*growth.heap), "bad"};
}

std::vector<Tile> process_tiles(const Subject& subject) {
  const Process& process = subject.process;
  const Heap& heap = subject.heap();
  const auto size = [&](uint64_t bytes) { return subject.estimate(bytes_text(bytes)); };
  std::vector<Tile> tiles;
  if (const auto limit = subject.run().memory_limit_bytes; heap.is_host()) {
    tiles.push_back({"Peak RSS", analysis::peak_rss_text(subject.run(), process, "≥ "),
                     limit ? "of a limit of " + bytes_text(*limit) : "as the kernel saw it",
                     process.oom_killed ? "bad" : ""});
  }
  if (process.not_recorded.empty()) {
    const analysis::Leaks leaks = find_leaks(subject.job(), process, heap, subject.suppressions);
    const bool is_short =
        accuracy(subject.run(), process, heap_evidence(subject.only())) == analysis::Accuracy::lower_bound;
    tiles.push_back({"Peak requested", (is_short ? "≥ " : "") + size(heap.totals.peak_bytes),
                     heap.has_history ? "at " + subject.time_text(heap.peak_time_ns) : ""});
    tiles.push_back(growth_tile(subject));
    const std::string note =
        leaks.suppressed_bytes > 0 ? "and " + size(leaks.suppressed_bytes) + " suppressed"
        : heap.has_history         ? "in " + subject.estimate(count_text(leaks.total_blocks, "block"))
                                   : "";
    tiles.push_back({analysis::had_time_to_free(process) ? "Never freed" : "Live at the end",
                     (process.heap_gaps.empty() ? "" : "≥ ") + size(leaks.total_bytes), note});
    tiles.push_back({"Allocations", subject.estimate(count_text(heap.totals.allocations)),
                     size(heap.totals.allocated_bytes) + " in all"});
  }
  if (!process.devices.empty() && heap.is_host()) {
    tiles.push_back({"Device peak", bytes_text(analysis::device_peak_bytes(process)),
                     process.devices.size() == 1
                         ? process.devices[0].name
                         : "the highest of " + count_text(process.devices.size(), "device")});
  }
  const std::string steps = process.step_count > 0 ? count_text(process.step_count, "step") + " · " : "";
  tiles.push_back({"Ran for", duration_text(analysis::lifetime_ns(process)),
                   steps + ending_text(subject.job(), process)});
  return tiles;
}

/// The most telling first.
std::vector<Table> process_tables(const Subject& subject) {
  const Process& process = subject.process;
  const auto heaps = subject.selection.each_heap(process);
  const bool grows = analysis::highest_growth(process, heaps).bytes >= analysis::kNotableGrowthBytes;
  const Table growth = growth_table(subject, subject.only());
  std::vector<Table> tables{failures_table(subject, heaps), grows ? growth : Table(), owners_table(subject)};
  for (auto look = process.looks.kept.rbegin(); subject.heap().is_host() && look != process.looks.kept.rend();
       ++look)
    tables.insert(tables.begin() + 1, holder_tree_table(subject, *look));
  if (subject.heap().is_host()) {
    for (const capture::GpuMemory& gpu : process.gpus) tables.push_back(gpu_table(subject, gpu));
    for (const capture::TensorRoles* roles : analysis::model_memories(process))
      tables.insert(tables.end(),
                    {roles_table(*roles), module_tree_table(*roles, subject.extent.rows_or(kManyRows))});
    tables.insert(tables.end(),
                  {heaps_table(subject), tensors_table(subject), pools_table(subject),
                   operations_table(subject), devices_table(subject, subject.only()),
                   kernels_table(subject, process.devices), copies_table(subject, process.devices),
                   device_work_table(subject, process.devices), counters_table(subject)});
  }
  tables.insert(tables.end(), {grows ? Table() : growth, leaks_table(subject), churn_table(subject),
                               subject.heap().is_host() ? files_table(subject) : Table()});
  std::erase_if(tables, [](const Table& table) { return table.title.empty(); });
  return tables;
}

std::vector<Tile> span_tiles(const Subject& subject, const analysis::HeapSpan& span) {
  const analysis::RunSpan& whole = *subject.job().span;
  const auto size = [&](std::span<const analysis::StackValue> values) {
    return subject.estimate(bytes_text(analysis::total_of(values)));
  };
  std::vector<Tile> tiles;
  if (const auto rss = rss_in_span(subject.job(), subject.process);
      subject.heap().is_host() && rss.at_most > 0)
    tiles.push_back({"Highest polled RSS", rss.text(), "in the span"});
  if (!subject.process.not_recorded.empty()) return tiles;
  tiles.push_back({"Peak requested", subject.estimate(span.peak.text()), "in the span"});
  if (whole.from) tiles.push_back({"Gained", size(span.gained()), size(span.given_back()) + " given back"});
  tiles.push_back({"Live " + span_end_text(whole), size(span.after),
                   whole.from ? size(span.before) + " at the start" : ""});
  tiles.push_back({"Allocations", subject.estimate(count_text(span.allocations)),
                   subject.estimate(bytes_text(span.allocated_bytes)) + " in all"});
  return tiles;
}

void add_figures(View& view, const Subject& subject) {
  const Job& job = subject.job();
  if (!job.span) {
    view.tiles = process_tiles(subject);
    view.findings = findings(subject.selection, {}, subject.suppressions);
    view.tables = process_tables(subject);
    return;
  }
  const analysis::HeapSpan span = heap_span(job, subject.process, subject.heap());
  const analysis::ProcessSpan& own = job.span->processes[static_cast<size_t>(subject.process.id)];
  view.span_note = span_text(*job.span) + " " + teardown_text(subject, span);
  view.times_ns = std::pair(own.from_ns, own.to_ns);
  view.tiles = span_tiles(subject, span);
  view.tables = {gained_table(subject, span), given_back_table(subject, span), live_table(subject, span)};
  if (subject.heap().is_host() && !subject.process.named_heaps.empty())
    view.tables.push_back(span_heaps_table(subject));
}

/// It gets one in `share` of the room that a view can have.
View process_view(const Selection& one, const analysis::Suppressions& suppressions, size_t share,
                  analysis::FlameMaker& maker) {
  const Job& job = one.job;
  const Process& process = *one.processes[0];
  const Subject subject{one, process, suppressions, {kMaxTableRows / share}};
  const Heap& heap = subject.heap();
  std::string label = process_label(job, process) + (heap.is_host() ? "" : " · heap " + heap.name);
  if (!job.span)
    label += " · " + (heap.is_host() ? analysis::peak_rss_text(subject.run(), process, "≥ ")
                                     : bytes_text(heap.totals.peak_bytes));
  View view{.heap = &heap,
            .label = label,
            .group = job.files.size() > 1 ? file_label(job.file_of(process)) : "",
            .command = analysis::command_line(process.command),
            .summary = fmt::format("{}pid {} · {}", heap.is_host() ? "" : "heap " + heap.name + " · ",
                                   process.pid, start_text(subject.run())),
            .not_recorded = process.not_recorded,
            .charts = process_charts(subject),
            .steps = process.steps,
            .graphs = graphs(maker, one, nullptr, kMaxFlameNodes / share),
            .spans = span_data(one, false, kMaxSpanStacks / share)};
  add_figures(view, subject);
  return view;
}

/// The largest of the process's named heaps.
std::vector<const Heap*> leading_heaps(const Process& process) {
  std::vector<const Heap*> heaps = analysis::heaps_of(process);
  heaps.erase(heaps.begin());
  std::ranges::stable_sort(heaps, std::greater{}, [](const Heap* heap) { return heap->totals.peak_bytes; });
  heaps.resize(std::min(heaps.size(), kMaxHeapViews));
  return heaps;
}

std::vector<Tile> job_tiles(const Selection& selection, const analysis::Suppressions& suppressions) {
  const Job& job = selection.job;
  std::vector<Tile> tiles;
  if (selection.is_whole())
    tiles.push_back(
        {"Peak together", peak_pss_text(job).value_or("not recorded"), "on one host, shared pages once"});
  for (const analysis::ProcessMetricInfo& figure : analysis::kProcessMetrics) {
    const analysis::Highest most = highest(selection, figure.figure, suppressions);
    if (most.bytes == 0) continue;
    const bool grows =
        figure.figure == analysis::ProcessMetric::growth && most.bytes >= analysis::kNotableGrowthBytes;
    const bool is_short = coverage(selection, figure.evidence).accuracy == analysis::Accuracy::lower_bound;
    tiles.push_back(
        {fmt::format("Highest {}", figure.label),
         (is_short ? "≥ " : "") + marked(bytes_text(most.bytes), is_estimate(selection, figure)),
         process_label(job, *most.process) + (most.heap != nullptr ? analysis::where_text(*most.heap) : ""),
         grows ? "bad" : ""});
  }
  return tiles;
}

/// Those that findings are about, then the largest.
std::vector<const Process*> leading_processes(const analysis::Selection& selection,
                                              const std::vector<analysis::Finding>& findings) {
  std::vector<const Process*> leading;
  for (const analysis::TreeRow& row : process_tree(selection, selection.processes.size()))
    leading.push_back(row.process);
  if (leading.empty()) leading = selection.processes;
  std::ranges::stable_sort(leading, std::greater{}, [&](const Process* process) {
    return std::pair(std::ranges::count(findings, process, &analysis::Finding::process) > 0,
                     process->peak_rss_bytes);
  });
  leading.resize(std::min(leading.size(), kMaxProcessViews));
  return leading;
}

View job_view(const analysis::Selection& selection, const analysis::Ranks& ranks,
              const analysis::Suppressions& suppressions, analysis::FlameMaker& maker) {
  const Job& job = selection.job;
  const capture::Run& run = job.files[0].run;
  const std::string captures = job.files.size() > 1 ? count_text(job.files.size(), "capture") + " · " : "";
  View view{
      .label = "All processes",
      .command = analysis::command_line(run.command),
      .summary = fmt::format("{}{} · {}", captures,
                             count_text(selection.processes.size(), "process", "processes"), start_text(run)),
      .graphs = graphs(maker, selection, nullptr, kMaxFlameNodes),
      .is_summed = true,
      .spans = span_data(selection, true, kMaxSpanStacks)};
  if (!job.span) {
    view.tiles = job_tiles(selection, suppressions);
    view.tables = {ranks_table(selection, ranks, {kMaxTableRows}),
                   processes_table(selection, {kMaxTableRows})};
    return view;
  }
  view.span_note = span_text(*job.span);
  view.tables = {span_processes_table(selection, {kMaxTableRows})};
  auto& [from_ns, to_ns] = view.times_ns.emplace(UINT64_MAX, 0);
  for (const Process* process : selection.processes) {
    const analysis::ProcessSpan& own = job.span->processes[static_cast<size_t>(process->id)];
    from_ns = std::min(from_ns, clock_offset_ns(job, *process) + own.from_ns);
    to_ns = std::max(to_ns, clock_offset_ns(job, *process) + std::min(own.to_ns, process->end_ns));
  }
  return view;
}

}  // namespace
}  // namespace page

void write_html(std::ostream& out, const analysis::Selection& chosen,
                const analysis::Suppressions& suppressions) {
  const analysis::Selection selection = inside_span(chosen);
  const analysis::Job& job = selection.job;
  const analysis::Ranks ranks =
      selection.is_whole() && !job.span ? compare_ranks(selection, suppressions) : analysis::Ranks();
  const auto all_findings =
      job.span ? std::vector<analysis::Finding>() : findings(selection, ranks, suppressions);
  const auto leading = page::leading_processes(selection, all_findings);
  analysis::FlameMaker maker(job.stacks);
  page::Page page{.warnings = warnings(job), .estimated = selection.is_sampled()};

  const bool has_job_view = leading.size() != 1;
  page.views.resize(has_job_view ? 1 : 0);
  size_t leading_view = 0;
  std::vector<analysis::TreeRow> tree = analysis::process_tree({job, leading}, leading.size());
  if (tree.empty() && !leading.empty()) tree.push_back({leading[0]});
  for (const auto& [process, depth] : tree) {
    // The first has all the room, and the others share twice as much.
    const size_t share = process == leading[0] ? 1 : std::max<size_t>(leading.size() / 2, 1);
    if (process == leading[0]) leading_view = page.views.size();
    page.views.emplace_back(page::process_view(selection.only(*process), suppressions, share, maker)).depth =
        depth;
    if (!selection.heap.empty()) continue;
    const auto heaps = page::leading_heaps(*process);
    for (const Heap* heap : heaps) {
      page.views
          .emplace_back(page::process_view(selection.only(*process, *heap), suppressions,
                                           share * (heaps.size() + 1), maker))
          .depth = depth + 1;
    }
  }
  if (has_job_view) {
    page.views[0] = page::job_view(selection, ranks, suppressions, maker);
    page.views[0].findings = all_findings;
    page.views[0].charts = page::job_charts({job, leading, selection.heap});
    // A launcher and the one program that matters open on that program.
    const bool one_matters =
        !leading.empty() && job.files.size() == 1 &&
        leading[0]->peak_rss_bytes > 2 * leading[1]->peak_rss_bytes &&
        std::ranges::all_of(all_findings, [&](const auto& each) { return each.process == leading[0]; });
    if (one_matters) page.first_view = leading_view;
  }
  write_page(out, page);
}

}  // namespace memtally::report
