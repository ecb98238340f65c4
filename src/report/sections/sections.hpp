// The sections of the reports. Each is one function that gives a table, and an output format only chooses
// which of them to draw and in what order.
#pragma once

#include <algorithm>
#include <limits>

#include "analysis/compare/budgets.hpp"
#include "analysis/compare/ranks.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/units.hpp"
#include "report/sections/table.hpp"

namespace memtally::report {

using analysis::bytes_text;
using analysis::count_text;
using analysis::duration_text;
using analysis::Heap;
using analysis::Job;
using analysis::Process;
using analysis::Selection;
using analysis::share_text;
using analysis::StackMetric;
using Kind = Column::Kind;

constexpr size_t kFewRows = 3;
constexpr size_t kManyRows = 5;
constexpr size_t kEveryRow = std::numeric_limits<size_t>::max();

/// How much a section may show.
struct Extent {
  std::optional<size_t> rows;  ///< For each table. By default a few, and none that is negligible.
  size_t depth = analysis::kUsualDepth;
  bool is_crowded = false;  ///< The screen is nearly full, so the lesser sections shrink to a line.

  size_t rows_or(size_t usual) const { return rows.value_or(usual); }
  bool wants_more() const { return rows || depth != analysis::kUsualDepth; }

  /// How many of `items`, which are in order, to show. By default that is `usual` at most, and none whose
  /// `weight` is under a hundredth of `whole`.
  size_t shown(size_t usual, const auto& items, auto weight, double whole) const {
    size_t count = 0;
    while (count < std::min(items.size(), rows_or(usual)) &&
           (rows || count == 0 || 100 * static_cast<double>(std::invoke(weight, items[count])) >= whole)) {
      ++count;
    }
    // "… 1 more" would take the room of the row that it hides.
    return !rows && count + 1 == items.size() && count == usual ? count + 1 : count;
  }

  /// The same, where the whole is the sum of the weights.
  size_t shown(size_t usual, const auto& items, auto weight) const {
    double whole = 0;
    for (const auto& item : items) whole += static_cast<double>(std::invoke(weight, item));
    return shown(usual, items, weight, whole);
  }
};

/// What a section is about: one of the selection's processes, and the selection's heap in it.
struct Subject {
  const Selection& selection;
  const Process& process;
  const analysis::Suppressions& suppressions;
  Extent extent;

  const Job& job() const { return selection.job; }
  const capture::Run& run() const { return job().file_of(process).run; }
  const Heap& heap() const { return selection.heap_of(process); }
  Selection only() const { return selection.only(process); }
  std::vector<analysis::StackValue> values(StackMetric metric) const { return stack_values(only(), metric); }

  /// `text` gives a figure of the heap. It is marked if --sample has made that an estimate.
  std::string estimate(const std::string& text) const { return marked(text, selection.is_sampled()); }
  /// A time of the run, counted from the start of the process.
  std::string time_text(uint64_t time_ns) const { return duration_text(analysis::age_ns(process, time_ns)); }
};

// heap.cpp: the subject's heap, whichever that is.

Table owners_table(const Subject& subject);
Table leaks_table(const Subject& subject);
Table churn_table(const Subject& subject);
/// What each site had at the peak and at the end, for a report that is not mainly about this heap.
Table heap_sites_table(const Subject& subject, const Heap& heap);
/// Of each heap of each of the `processes`.
Table growth_table(const Subject& subject, const Selection& processes);
Table failures_table(const Subject& subject, std::span<const Heap* const> heaps);
/// Empty if the process has the host's heap alone.
Table heaps_table(const Subject& subject);

/// Adds the site's column and the first `shown` owners, with a cell for each of their values.
void add_owners(Table& table, const analysis::Leaders& all, size_t shown, bool is_estimate = false);
inline uint64_t first_value(const analysis::Owner& owner) { return owner.values[0]; }

// holders.cpp: one of the subject's looks.

/// The variables that hold most, in a few lines each.
Table holders_table(const Subject& subject, const capture::Look& look);
/// Every step, under the one before it.
Table holder_tree_table(const Subject& subject, const capture::Look& look);
/// Every step that has bytes of its own, with its whole path. For JSON.
Table holder_paths_table(const Subject& subject, const capture::Look& look);
/// Why a look is missing that the user expects. Empty if none is.
std::string no_look_text(const capture::Run& run, const Process& process);

// rss.cpp

Table rss_table(const Subject& subject);
Table files_table(const Subject& subject);

// work.cpp: what runtimes and frameworks say of their work.

Table tensors_table(const Subject& subject, bool with_views = true);
Table pools_table(const Subject& subject);
Table operations_table(const Subject& subject);
Table counters_table(const Subject& subject);

// devices.cpp. The `devices` are some of the process's.

using Devices = std::span<const capture::Device>;
/// "peak 1.00 MiB · 12 allocations · …", of what its source could observe.
std::string device_summary(const capture::Device& device);
/// Of all of the `processes`.
Table devices_table(const Subject& subject, const Selection& processes);
Table copies_table(const Subject& subject, Devices devices);
Table copiers_table(const Subject& subject, const capture::Device& device);
Table kernels_table(const Subject& subject, Devices devices);
Table device_work_table(const Subject& subject, Devices devices);

// job.cpp

Table processes_table(const Selection& selection, const Extent& extent);
Table ranks_table(const Selection& selection, const analysis::Ranks& ranks, const Extent& extent);

// changes.cpp: what `diff` and `check` show.

Table changes_table(std::string title, std::span<const analysis::Change> changes, size_t shown = kEveryRow);
Table stack_changes_table(std::span<const analysis::StackChange> changes, const Extent& extent, size_t usual);
/// The totals, the stacks, and then all else that has changed.
std::vector<Table> diff_tables(const analysis::Diff& diff, const Extent& extent);
/// The sites behind a broken budget.
Table responsible_table(const analysis::Verdict& verdict, const Extent& extent);

}  // namespace memtally::report
