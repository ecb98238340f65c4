// The few figures by which processes are compared: with a budget, with a baseline or with other ranks.
#pragma once

#include <array>

#include "analysis/coverage.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/stack_metric.hpp"

namespace memtally::analysis {

enum class ProcessMetric : uint8_t { rss, peak, growth, leaked, device_peak };

struct ProcessMetricInfo {
  ProcessMetric figure;
  std::string_view label;  ///< For people.
  std::string_view key;    ///< For JSON.
  StackMetric metric;      ///< The one whose stacks explain it.
  Evidence evidence;
};

/// Indexed by Figure.
constexpr std::array<ProcessMetricInfo, 5> kProcessMetrics = {{
    {ProcessMetric::rss, "peak RSS", "peak_rss_bytes", StackMetric::resident, Evidence::rss},
    {ProcessMetric::peak, "peak requested", "peak_bytes", StackMetric::peak, Evidence::heap},
    {ProcessMetric::growth, "growth", "growth_bytes", StackMetric::growth, Evidence::heap},
    {ProcessMetric::leaked, "never freed", "unsuppressed_leaked_bytes", StackMetric::leaked, Evidence::heap},
    {ProcessMetric::device_peak, "device peak", "device_peak_bytes", StackMetric::device_peak,
     Evidence::device},
}};

constexpr const ProcessMetricInfo& info(ProcessMetric figure) {
  return kProcessMetrics[static_cast<size_t>(figure)];
}

inline bool is_estimate(const Selection& selection, const ProcessMetricInfo& figure) {
  return figure.figure != ProcessMetric::rss && is_estimate(selection, figure.metric);
}

/// What an exec takes away was not the program's to free, so such a process has no leaks to count.
inline bool counts_for(const Process& process, ProcessMetric figure) {
  return figure != ProcessMetric::leaked || process.ending != capture::Ending::replaced;
}

struct Highest {
  uint64_t bytes = 0;
  const Process* process = nullptr;  ///< Null only for an empty selection.
  const Heap* heap = nullptr;        ///< Null for a figure that is not a heap's.
  uint64_t at_most_bytes = 0;        ///< For a peak in a span: see SpanPeak.
};

/// The highest value of any one process. Leaks count without those that are suppressed. Growth is that
/// of any one of the selection's heaps. In a span, `leaked` stands for the metric `live`, and there is no
/// growth.
Highest highest(const Selection& selection, ProcessMetric figure, const Suppressions& suppressions);

/// The stacks that make up what highest() has found. None if that has no process.
std::vector<StackValue> figure_stacks(const Job& job, const Highest& found, ProcessMetric figure,
                                      const Suppressions& suppressions);

}  // namespace memtally::analysis
