// The sections of the text report, and what they share. Each writes nothing if it has nothing to say.
#pragma once

#include "analysis/compare/ranks.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/units.hpp"
#include "report/text/text.hpp"

namespace memtally::report::text {

using analysis::bytes_text;
using analysis::count_text;
using analysis::duration_text;
using analysis::Process;
using analysis::share_text;
using analysis::StackMetric;
using Fit = Column::Fit;

constexpr size_t kManyRows = 5;
constexpr size_t kFewRows = 3;

/// "… 7 more", for the rows that are not shown.
std::string rest_text(size_t count);
/// A last row that says so in `column`, unless there are none.
void add_rest_row(Table& table, size_t column, size_t count);

inline uint64_t first_value(const analysis::Owner& owner) { return owner.values[0]; }

/// A table whose rows are figures followed by a site.
class SiteTable {
 public:
  SiteTable(std::vector<Column> figures, const TextOptions& options);
  void add(std::vector<std::string> figures, const analysis::Site& site);
  /// A last row for the `count` sites that are not shown.
  void add_rest(std::vector<std::string> figures, size_t count);
  Table take() { return std::move(table_); }

 private:
  Table table_;
  size_t depth_;
};

/// How many of `items`, which are in order, to show. By default: `usual` at most, and none whose `weight` is
/// under a hundredth of `whole`.
size_t shown_count(const TextOptions& options, size_t usual, const auto& items, auto weight, double whole) {
  size_t count = 0;
  while (count < std::min(items.size(), options.rows.value_or(usual)) &&
         (options.rows || count == 0 || 100 * static_cast<double>(weight(items[count])) >= whole)) {
    ++count;
  }
  // "… 1 more" would take the room of the row that it hides.
  return !options.rows && count + 1 == items.size() && count == usual ? count + 1 : count;
}

struct Context {
  TerminalWriter& terminal;
  const analysis::Selection& selection;
  const analysis::Job& job;
  const Process& main;  ///< The process that the report is about.
  const analysis::Suppressions& suppressions;
  const TextOptions& options;

  size_t rows(size_t usual) const { return options.rows.value_or(usual); }
  bool wants_more() const { return options.rows || options.depth != analysis::kUsualDepth; }
  /// Whether there are ranks, tensors, operations or devices to show, for which lesser sections make room.
  bool is_crowded() const;
  /// A time of the run, counted from the start of the main process.
  std::string time_text(uint64_t time_ns) const;
  /// `text`, marked if --sample has made it an estimate.
  std::string estimate(const std::string& text) const { return job.is_sampled() ? "~" + text : text; }
  /// `title`, with the process's name if there are several.
  std::string title_for(const std::string& title, const Process& process) const;
  /// The main process if `amount` is not zero for it, else the one for which it is highest, else null.
  const Process* process_with(uint64_t (*amount)(const Process&)) const;
};

void write_rss(const Context& context);
void write_owners(const Context& context);
/// `is_told`: a finding has named the largest grower.
void write_growth(const Context& context, bool is_told);
void write_leaks(const Context& context);
void write_churn(const Context& context);

void write_buffers(const Context& context);
void write_operations(const Context& context);
void write_devices(const Context& context);
void write_counters(const Context& context);

/// The parts of RSS and the sites behind a broken budget.
void write_responsible(TerminalWriter& terminal, const analysis::Verdict& verdict,
                       const TextOptions& options);

void write_processes(const Context& context);
void write_ranks(const Context& context, const analysis::Ranks& ranks);

}  // namespace memtally::report::text
