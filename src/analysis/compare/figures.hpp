// The few figures by which processes are compared: with a budget, with a baseline or with other ranks.
#pragma once

#include <array>

#include "analysis/coverage.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/metric.hpp"

namespace memtally::analysis {

enum class Figure : uint8_t { rss, peak, growth, leaked, device_peak };

struct FigureInfo {
  Figure figure;
  std::string_view label;  ///< For people.
  std::string_view key;    ///< For JSON.
  Metric metric;           ///< The one whose stacks explain it.
  Evidence evidence;
};

/// Indexed by Figure.
constexpr std::array<FigureInfo, 5> kFigures = {{
    {Figure::rss, "peak RSS", "peak_rss_bytes", Metric::resident, Evidence::rss},
    {Figure::peak, "peak requested", "peak_bytes", Metric::peak, Evidence::heap},
    {Figure::growth, "growth", "growth_bytes", Metric::growth, Evidence::heap},
    {Figure::leaked, "never freed", "unsuppressed_leaked_bytes", Metric::leaked, Evidence::heap},
    {Figure::device_peak, "device peak", "device_peak_bytes", Metric::device_peak, Evidence::device},
}};

constexpr const FigureInfo& info(Figure figure) { return kFigures[static_cast<size_t>(figure)]; }

inline bool is_estimate(const Job& job, const FigureInfo& figure) {
  return figure.figure != Figure::rss && is_estimate(job, figure.metric);
}

/// What an exec takes away was not the program's to free, so such a process has no leaks to count.
inline bool counts_for(const Process& process, Figure figure) {
  return figure != Figure::leaked || process.ending != capture::Ending::replaced;
}

struct Highest {
  uint64_t bytes = 0;
  const Process* process = nullptr;  ///< Null only for an empty selection.
};

/// The highest value of any one process. Leaks count without those that are suppressed.
Highest highest(const Selection& selection, Figure figure, const Suppressions& suppressions);

/// The stacks that make up a process's figure.
std::vector<StackValue> figure_stacks(const Job& job, const Process& process, Figure figure,
                                      const Suppressions& suppressions);

}  // namespace memtally::analysis
