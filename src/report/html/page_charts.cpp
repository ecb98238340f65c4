// The page's timelines and flame graphs.
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "analysis/memory/rss.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/overview.hpp"
#include "report/html/page_parts.hpp"

namespace memtally::report::page {
namespace {

using capture::RssPart;
using capture::TimelinePoint;

/// From the bottom: the steady parts first, so that those that move have level ground under them.
constexpr std::array kStackingOrder = {RssPart::code,      RssPart::mapped_files,   RssPart::inherited,
                                       RssPart::shared,    RssPart::stacks,         RssPart::profiler,
                                       RssPart::untracked, RssPart::anonymous_maps, RssPart::heap_live,
                                       RssPart::heap_free};
static_assert(kStackingOrder.size() == capture::kRssPartNames.size());

/// A series that is zero throughout is left out.
void add_series(Chart& chart, Series series, const auto& points, auto value_of, uint64_t offset_ns = 0) {
  for (const auto& point : points) {
    series.times_ns.push_back(offset_ns + point.time_ns);
    series.values.push_back(static_cast<double>(std::invoke(value_of, point)));
  }
  if (std::ranges::any_of(series.values, [](double value) { return value != 0; })) {
    chart.series.push_back(std::move(series));
  }
}

Chart rss_chart(const Subject& subject) {
  const Process& process = subject.process;
  Chart chart{.title = "Resident memory", .limit = subject.job.file_of(process).run.memory_limit_bytes};
  add_series(chart, {.label = "RSS", .is_total = true}, process.timeline, &TimelinePoint::rss_bytes);
  const std::span<const capture::RssSnapshot> snapshots =
      process.not_recorded.empty() && !chart.series.empty() ? std::span(process.snapshots)
                                                            : std::span<const capture::RssSnapshot>();
  if (!snapshots.empty()) {
    chart.note =
        "RSS is measured throughout, and its parts at the ticks on the axis. Colours join those ticks, and "
        "hatching is RSS that they do not explain.";
  }
  for (const RssPart part : kStackingOrder) {
    add_series(
        chart,
        {analysis::rss_label(part, process), std::string(capture::kRssPartNames[static_cast<size_t>(part)]),
         true, analysis::is_heap(part) && subject.is_sampled()},
        snapshots, [part](const capture::RssSnapshot& snapshot) { return snapshot[part]; });
  }
  add_series(chart, {"requested", "requested", false, subject.is_sampled()}, process.timeline,
             &TimelinePoint::live_bytes);
  return chart;
}

Chart counter_chart(const capture::Counter& counter, uint64_t end_ns) {
  const std::string core = counter.core ? fmt::format(" (core {})", *counter.core) : "";
  const bool is_size = counter.units == "bytes";
  Chart chart{fmt::format("{}: {}{}", counter.category, counter.name, core), counter.description,
              is_size ? Unit::bytes : Unit::count};
  auto samples = counter.samples;
  if (!samples.empty() && samples.back().time_ns < end_ns) samples.push_back({end_ns, samples.back().value});
  add_series(chart, {.label = is_size ? "" : counter.units, .key = "counter", .holds = true}, samples,
             &capture::Counter::Sample::value);
  return chart;
}

}  // namespace

std::vector<Chart> process_charts(const Subject& subject) {
  std::vector<Chart> charts{rss_chart(subject), {"Device memory", "Live on all devices together"}};
  add_series(charts.back(), {"", "device"}, subject.process.timeline, &TimelinePoint::device_bytes);
  for (const capture::Counter& counter : subject.process.counters) {
    if (charts.size() < subject.room.rows / 5)
      charts.push_back(counter_chart(counter, subject.process.end_ns));
  }
  std::erase_if(charts, [](const Chart& chart) { return chart.series.empty(); });
  return charts;
}

Chart job_chart(const Job& job, const ViewIndex& views) {
  constexpr size_t kMaxLines = 10;
  std::vector<const Process*> largest;
  for (const auto& entry : views) largest.push_back(entry.first);
  std::ranges::stable_sort(largest, std::greater{}, &Process::peak_rss_bytes);
  largest.resize(std::min(largest.size(), kMaxLines));

  Chart chart{"Resident memory",
              "Each of the largest processes. A page that they share counts in each line."};
  for (const Process* process : largest) {
    add_series(chart, {process_label(job, *process)}, process->timeline, &TimelinePoint::rss_bytes,
               analysis::clock_offset_ns(job, *process));
  }
  return chart;
}

Chart compared_chart(const Job& old_job, const Job& new_job) {
  Chart chart{"Resident memory", "The largest process of each, from the start of its run."};
  for (const auto& [side, job] : {std::pair("old", &old_job), std::pair("new", &new_job)}) {
    if (const Process* process = analysis::main_process(analysis::Selection(*job).processes)) {
      add_series(chart, {fmt::format("{}: {}", side, process_label(*job, *process)), side}, process->timeline,
                 &TimelinePoint::rss_bytes);
    }
  }
  return chart;
}

std::vector<Graph> graphs(analysis::FlameMaker& maker, const analysis::Selection& selection,
                          const Job* old_job, size_t most_nodes) {
  using analysis::FlameDetail;
  std::vector<Graph> all;
  for (const analysis::StackMetricInfo& each : analysis::kStackMetrics) {
    const auto values = stack_values(selection, each.metric);
    std::vector<analysis::StackValue> old_values;
    if (old_job != nullptr) old_values = stack_values(analysis::Selection(*old_job), each.metric);
    if (values.empty() && old_values.empty()) continue;
    Graph& graph = all.emplace_back(Graph{each.metric, is_estimate(selection.job, each.metric)});
    if (old_job != nullptr && is_estimate(*old_job, each.metric)) graph.estimated = true;
    for (const FlameDetail detail :
         {FlameDetail::own_code, FlameDetail::libraries, FlameDetail::all_frames}) {
      graph.flames.push_back(maker.make(values, old_values, detail, most_nodes));
    }
  }
  return all;
}

}  // namespace memtally::report::page
