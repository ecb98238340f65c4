// What the HTML page shows, as plain data. The scripts in web/ draw it and know nothing of captures.
// Texts are the program's own bytes; write_page() makes them printable.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "analysis/findings/findings.hpp"
#include "analysis/stack_metric.hpp"
#include "analysis/stacks/flames.hpp"
#include "report/html/span_data.hpp"
#include "report/sections/table.hpp"

namespace memtally::report::page {

using analysis::StackMetric;
using analysis::Unit;

/// A headline figure.
struct Tile {
  std::string label;
  std::string text;
  std::string note;
  std::string_view tone;  ///< "bad", "good" or nothing.
};

struct Series {
  std::string label;
  std::string key;       ///< Chooses its colour. Without one, its position does.
  bool stacked = false;  ///< It is a part of the total, and is known only at its own times.
  bool estimated = false;
  std::vector<uint64_t> times_ns;  ///< The same for all that are stacked.
  std::vector<double> values;
  /// A value holds until the next. Otherwise it is the highest of the interval that ends at its time.
  bool holds = false;
  bool is_total = false;  ///< It is drawn as the area that the stacked series divide.
};

struct Chart {
  std::string title;
  std::string note;
  Unit unit = Unit::bytes;
  std::vector<Series> series;
  std::optional<uint64_t> limit;
  /// The time of the parts that the legend shows at first. Later ones may be a little higher, but are of a
  /// teardown.
  std::optional<uint64_t> parts_time_ns;
};

/// The flame graphs of one metric.
struct Graph {
  StackMetric metric{};
  bool estimated = false;
  std::vector<analysis::FlamePair> flames;  ///< Indexed by FlameDetail.
};

/// One entry of the process picker.
struct View {
  const capture::Heap* heap = nullptr;  ///< What it is about, unless that is the whole job.
  std::string label;
  std::string group;  ///< Its rank, in a job of several.
  size_t depth = 0;   ///< In the tree of processes.
  std::string command;
  std::string summary;
  std::string not_recorded;
  std::string span_note;  ///< Not empty if all of its figures are those of a span.
  std::vector<Tile> tiles;
  std::vector<analysis::Finding> findings;
  std::vector<Chart> charts;  ///< All on one clock.
  std::vector<capture::StepMark> steps;
  std::vector<Graph> graphs;
  std::vector<Table> tables;      ///< One without rows is not shown.
  bool is_summed = false;         ///< Its flame graphs add up several processes.
  std::optional<SpanData> spans;  ///< With it, a zoom of the charts chooses a span.
  std::optional<std::pair<uint64_t, uint64_t>>
      times_ns;  ///< The part of the charts that is shown, if not all.
};

struct Page {
  std::vector<std::string> warnings;
  bool estimated = false;
  bool is_comparison = false;  ///< Flame graphs have old values too.
  std::vector<View> views;     ///< At least one.
  size_t first_view = 0;
  StackMetric first_metric = StackMetric::peak;
};

void write_page(std::ostream& out, const Page& page);

}  // namespace memtally::report::page
