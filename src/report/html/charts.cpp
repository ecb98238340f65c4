#include "report/html/charts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "analysis/memory/rss.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/overview.hpp"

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
  Chart chart{.title = "Resident memory", .limit = subject.run().memory_limit_bytes};
  add_series(chart, {.label = "RSS", .is_total = true}, process.timeline, &TimelinePoint::rss_bytes);
  const std::span<const capture::RssSnapshot> snapshots =
      process.not_recorded.empty() && !chart.series.empty() ? std::span(process.snapshots)
                                                            : std::span<const capture::RssSnapshot>();
  if (!snapshots.empty()) {
    if (process.peak_snapshot) chart.parts_time_ns = process.peak_snapshot->snapshot.time_ns;
    chart.note =
        "RSS is measured throughout, and its parts at the ticks on the axis. Colours join those ticks, and "
        "hatching is RSS that they do not explain.";
  }
  for (const RssPart part : kStackingOrder) {
    add_series(
        chart,
        {analysis::rss_label(part, process), std::string(capture::kRssPartNames[static_cast<size_t>(part)]),
         true, analysis::is_heap(part) && subject.job().is_sampled()},
        snapshots, [part](const capture::RssSnapshot& snapshot) { return snapshot[part]; });
  }
  add_series(chart, {"requested", "requested", false, subject.job().is_sampled()}, process.timeline,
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

Chart heap_chart(const Heap& heap) {
  Chart chart{"Heap " + heap.name, heap.device.empty() ? "Live bytes" : "Live on " + heap.device};
  add_series(chart, {"", "device"}, heap.timeline, &capture::HeapPoint::live_bytes);
  return chart;
}

/// The process's RSS, or what was live in its named heap.
void add_line(Chart& chart, Series series, const Selection& selection, const Process& process,
              uint64_t offset_ns = 0) {
  chart.title = selection.is_of_host() ? "Resident memory" : "Heap " + selection.heap;
  if (selection.is_of_host())
    return add_series(chart, std::move(series), process.timeline, &TimelinePoint::rss_bytes, offset_ns);
  add_series(chart, std::move(series), selection.heap_of(process).timeline, &capture::HeapPoint::live_bytes,
             offset_ns);
}

std::vector<Chart> without_empty(std::vector<Chart> charts) {
  std::erase_if(charts, [](const Chart& chart) { return chart.series.empty(); });
  return charts;
}

}  // namespace

std::vector<Chart> process_charts(const Subject& subject) {
  const Process& process = subject.process;
  if (!subject.heap().is_host()) return without_empty({heap_chart(subject.heap())});
  std::vector<Chart> charts{rss_chart(subject), {"Device memory", "Live on all devices together"}};
  if (process.devices.size() > 1)
    add_series(charts.back(), {"", "device"}, process.timeline, &TimelinePoint::device_bytes);
  const size_t room = subject.extent.rows_or(kMaxTableRows) / 5;
  for (const Heap& heap : process.named_heaps) {
    if (!heap.is_subset && charts.size() < room) charts.push_back(heap_chart(heap));
  }
  for (const capture::Counter& counter : process.counters) {
    if (charts.size() < room) charts.push_back(counter_chart(counter, process.end_ns));
  }
  return without_empty(std::move(charts));
}

std::vector<Chart> job_charts(Selection selection) {
  constexpr size_t kMaxLines = 10;
  std::vector<const Process*>& largest = selection.processes;
  std::ranges::stable_sort(largest, std::greater{}, &Process::peak_rss_bytes);
  largest.resize(std::min(largest.size(), kMaxLines));
  Chart chart{.note = "Each of the largest processes. A page that they share counts in each line."};
  for (const Process* process : largest)
    add_line(chart, {process_label(selection.job, *process)}, selection, *process,
             analysis::clock_offset_ns(selection.job, *process));
  return without_empty({chart});
}

std::vector<Chart> compared_charts(const Selection& before, const Selection& after) {
  Chart chart{.note = "The largest process of each, from the start of its run."};
  for (const auto& [side, selection] : {std::pair("old", &before), std::pair("new", &after)}) {
    if (const Process* process = main_process(*selection))
      add_line(chart, {fmt::format("{}: {}", side, process_label(selection->job, *process)), side},
               *selection, *process);
  }
  return without_empty({chart});
}

std::vector<Graph> graphs(analysis::FlameMaker& maker, const Selection& selection, const Selection* before,
                          size_t max_nodes) {
  using analysis::FlameDetail;
  std::vector<Graph> all;
  for (const analysis::StackMetricInfo& each : metrics_of(selection)) {
    if (before != nullptr && !has_metric(*before, each.metric)) continue;
    const auto values = stack_values(selection, each.metric);
    const auto old_values =
        before != nullptr ? stack_values(*before, each.metric) : std::vector<analysis::StackValue>();
    if (values.empty() && old_values.empty()) continue;
    Graph& graph = all.emplace_back(Graph{each.metric, is_estimate(selection, each.metric)});
    if (before != nullptr && is_estimate(*before, each.metric)) graph.estimated = true;
    for (const FlameDetail detail :
         {FlameDetail::own_code, FlameDetail::libraries, FlameDetail::all_frames}) {
      graph.flames.push_back(maker.make(values, old_values, detail, max_nodes));
    }
  }
  return all;
}

}  // namespace memtally::report::page
