// The page of `report`: a view for each of the leading processes, and one for all of them together.
#include "report/html/html.hpp"

#include <fmt/chrono.h>

#include <algorithm>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/growers.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/overview.hpp"
#include "analysis/process_tree.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/work/devices.hpp"
#include "report/html/page_parts.hpp"

namespace memtally::report {
namespace page {
namespace {

constexpr size_t kMaxProcessViews = 24;

std::string start_text(const capture::Run& run) {
  const auto seconds = static_cast<time_t>(run.start_unix_ns / 1'000'000'000);
  return fmt::format("{} · {:%Y-%m-%d %H:%M} UTC", run.host, fmt::gmtime(seconds));
}

Tile growth_tile(const Subject& subject) {
  const analysis::Growth growth = analysis::total_growth(subject.process);
  if (growth.bytes == 0) return {"Growth", "none", "no stack keeps growing"};
  const std::string size = marked(bytes_text(growth.bytes), subject.is_sampled());
  if (growth.bytes < analysis::kNotableGrowthBytes) return {"Growth", size, "too little for a finding"};
  return {"Growth", size, marked(rate_text(growth), subject.is_sampled()), "bad"};
}

std::vector<Tile> process_tiles(const Subject& subject) {
  const Process& process = subject.process;
  const capture::Run& run = subject.job.file_of(process).run;
  const auto limit = run.memory_limit_bytes;
  const auto size = [&](uint64_t bytes) { return marked(bytes_text(bytes), subject.is_sampled()); };
  const auto count = [&](uint64_t number) { return marked(count_text(number), subject.is_sampled()); };
  std::vector<Tile> tiles{{"Peak RSS", analysis::peak_rss_text(run, process, "≥ "),
                           limit ? "of a limit of " + bytes_text(*limit) : "as the kernel saw it",
                           process.oom_killed ? "bad" : ""}};
  if (process.not_recorded.empty()) {
    const analysis::Leaks leaks = find_leaks(subject.job, process, subject.suppressions);
    const bool is_short =
        analysis::accuracy(run, process, analysis::Evidence::heap) == analysis::Accuracy::lower_bound;
    tiles.push_back({"Peak requested", (is_short ? "≥ " : "") + size(process.totals.peak_bytes),
                     "at " + duration_text(process.peak_time_ns)});
    tiles.push_back(growth_tile(subject));
    const std::string note =
        leaks.suppressed_bytes > 0
            ? "and " + size(leaks.suppressed_bytes) + " suppressed"
            : "in " + marked(count_text(leaks.total_blocks, "block"), subject.is_sampled());
    tiles.push_back({analysis::had_time_to_free(process) ? "Never freed" : "Live at the end",
                     (process.heap_gaps.empty() ? "" : "≥ ") + size(leaks.total_bytes), note});
    tiles.push_back(
        {"Allocations", count(process.totals.allocations), size(process.totals.allocated_bytes) + " in all"});
  }
  if (!process.devices.empty()) {
    tiles.push_back({"Device peak", bytes_text(analysis::device_peak_bytes(process)),
                     process.devices.size() == 1
                         ? process.devices[0].name
                         : "the highest of " + count_text(process.devices.size(), "device")});
  }
  const std::string steps = process.step_count > 0 ? count_text(process.step_count, "step") + " · " : "";
  tiles.push_back(
      {"Ran for", duration_text(analysis::lifetime_ns(process)), steps + ending_text(subject.job, process)});
  return tiles;
}

View process_view(const Subject& subject, analysis::FlameMaker& maker) {
  const Job& job = subject.job;
  const Process& process = subject.process;
  const analysis::CaptureFile& file = job.file_of(process);
  return {.label = process_label(job, process) + " · " + analysis::peak_rss_text(file.run, process, "≥ "),
          .group = job.files.size() > 1 ? file_label(file) : "",
          .command = analysis::command_line(process.command),
          .summary = fmt::format("pid {} · {}", process.pid, start_text(file.run)),
          .not_recorded = process.not_recorded,
          .tiles = process_tiles(subject),
          .findings = findings(subject.selection(), {}, subject.suppressions),
          .charts = process_charts(subject),
          .steps = process.steps,
          .graphs = graphs(maker, subject.selection(), nullptr, subject.room.nodes),
          .tables = process_tables(subject)};
}

std::vector<Tile> job_tiles(const analysis::Selection& selection,
                            const analysis::Suppressions& suppressions) {
  const Job& job = selection.job;
  std::vector<Tile> tiles;
  if (selection.is_whole()) {
    tiles.push_back(
        {"Peak together", peak_pss_text(job).value_or("not recorded"), "on one host, shared pages once"});
  }
  for (const analysis::ProcessMetricInfo& figure : analysis::kProcessMetrics) {
    const analysis::Highest most = highest(selection, figure.figure, suppressions);
    if (most.bytes == 0) continue;
    const bool grows =
        figure.figure == analysis::ProcessMetric::growth && most.bytes >= analysis::kNotableGrowthBytes;
    const bool is_short = coverage(selection, figure.evidence).accuracy == analysis::Accuracy::lower_bound;
    tiles.push_back({fmt::format("Highest {}", figure.label),
                     (is_short ? "≥ " : "") + marked(bytes_text(most.bytes), is_estimate(job, figure)),
                     process_label(job, *most.process), grows ? "bad" : ""});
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

View job_view(const analysis::Selection& selection, const analysis::Ranks& ranks, const ViewIndex& views,
              const analysis::Suppressions& suppressions, analysis::FlameMaker& maker) {
  const Job& job = selection.job;
  const capture::Run& run = job.files[0].run;
  const std::string captures = job.files.size() > 1 ? count_text(job.files.size(), "capture") + " · " : "";
  View view{
      .label = "All processes",
      .command = analysis::command_line(run.command),
      .summary = fmt::format("{}{} · {}", captures,
                             count_text(selection.processes.size(), "process", "processes"), start_text(run)),
      .tiles = job_tiles(selection, suppressions),
      .graphs = graphs(maker, selection, nullptr, kFullRoom.nodes),
      .tables = {ranks_table(job, ranks, views), processes_table(selection, views)},
      .is_summed = true};
  if (Chart chart = job_chart(job, views); !chart.series.empty()) view.charts.push_back(std::move(chart));
  return view;
}

}  // namespace
}  // namespace page

void write_html(std::ostream& out, const analysis::Selection& selection,
                const analysis::Suppressions& suppressions) {
  const analysis::Job& job = selection.job;
  const analysis::Ranks ranks = selection.is_whole() ? compare_ranks(job, suppressions) : analysis::Ranks();
  const auto all_findings = findings(selection, ranks, suppressions);
  const auto leading = page::leading_processes(selection, all_findings);
  analysis::FlameMaker maker(job.stacks);
  page::Page page{.warnings = warnings(job), .estimated = job.is_sampled()};

  const bool has_job_view = leading.size() != 1;
  page.views.resize(has_job_view ? 1 : 0);
  page::ViewIndex views;
  std::vector<analysis::TreeRow> tree = analysis::process_tree({job, leading}, leading.size());
  if (tree.empty() && !leading.empty()) tree.push_back({leading[0]});
  for (const auto& [process, depth] : tree) {
    // The first has all the room, and the others share twice as much.
    const size_t share = process == leading[0] ? 1 : std::max<size_t>(leading.size() / 2, 1);
    const page::Room room{page::kFullRoom.rows / share, page::kFullRoom.nodes / share};
    views[process] = page.views.size();
    page.views.push_back(page::process_view({job, *process, suppressions, room}, maker));
    page.views.back().depth = depth;
  }
  if (has_job_view) {
    page.views[0] = page::job_view(selection, ranks, views, suppressions, maker);
    page.views[0].findings = all_findings;
    // A launcher and the one program that matters open on that program.
    const bool one_matters =
        !leading.empty() && job.files.size() == 1 &&
        leading[0]->peak_rss_bytes > 2 * leading[1]->peak_rss_bytes &&
        std::ranges::all_of(all_findings, [&](const auto& each) { return each.process == leading[0]; });
    if (one_matters) page.first_view = views[leading[0]];
  }
  write_page(out, page);
}

}  // namespace memtally::report
