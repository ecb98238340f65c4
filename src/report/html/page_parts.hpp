// The parts of a view, and what their makers share.
#pragma once

#include <map>

#include "analysis/compare/ranks.hpp"
#include "analysis/stacks/site.hpp"
#include "analysis/units.hpp"
#include "report/html/page.hpp"

namespace memtally::report::page {

using analysis::bytes_text;
using analysis::count_text;
using analysis::duration_text;
using analysis::Job;
using Row = std::vector<Cell>;

/// Which view shows a process, for those that have one.
using ViewIndex = std::map<const Process*, size_t>;

/// How much a view may hold.
struct Room {
  size_t rows = 0;   ///< In each table.
  size_t nodes = 0;  ///< In each flame graph.
};
constexpr Room kFullRoom = {500, 6000};

/// What a view of one process is made from.
struct Subject {
  const Job& job;
  const Process& process;
  const analysis::Suppressions& suppressions;
  Room room;

  analysis::Selection selection() const { return {job, process}; }
  bool is_sampled() const { return job.file_of(process).run.sample_bytes != 0; }
};

inline std::string marked(const std::string& text, bool estimated) { return estimated ? "~" + text : text; }

inline Cell figure_cell(Unit unit, double value, bool estimated = false) {
  return {marked(value_text(unit, value), estimated), value};
}
/// These are blank for zero.
inline Cell bytes_cell(uint64_t bytes, bool estimated = false) {
  return bytes > 0 ? figure_cell(Unit::bytes, bytes, estimated) : Cell{};
}
inline Cell count_cell(uint64_t count, bool estimated = false) {
  return count > 0 ? figure_cell(Unit::count, count, estimated) : Cell{};
}
inline Cell time_cell(uint64_t time_ns) {
  return time_ns > 0 ? figure_cell(Unit::nanoseconds, time_ns) : Cell{};
}

/// `figures`, followed by the columns or the cells of a site.
inline std::vector<Column> with_site(std::vector<Column> figures) {
  figures.insert(figures.end(), {{"Where", "site"}, {"Through", "code"}, {"Called from", "faint"}});
  return figures;
}
inline Row with_site(Row figures, const analysis::Site& site) {
  figures.insert(figures.end(), {{site.head()}, {site.via}, {site.callers()}});
  return figures;
}

/// Adds `row_of(item)` for as many items as make `most` rows, and counts the others.
void add_rows(Table& table, const auto& items, size_t most, auto row_of) {
  for (const auto& item : items) {
    if (table.rows.size() < most) {
      table.rows.push_back(row_of(item));
    } else {
      ++table.left_out;
    }
  }
}

/// One for each metric that either side has. `old_job` is null unless two jobs are compared.
std::vector<Graph> graphs(analysis::FlameMaker& maker, const analysis::Selection& selection,
                          const Job* old_job, size_t most_nodes);

std::vector<Chart> process_charts(const Subject& subject);
/// A line of RSS for each of the processes.
Chart job_chart(const Job& job, const ViewIndex& views);
Chart compared_chart(const Job& old_job, const Job& new_job);

// A table without rows is not shown.
/// All tables of a process, the most telling first. Those of add_work_tables() are among them.
std::vector<Table> process_tables(const Subject& subject);
void add_work_tables(const Subject& subject, std::vector<Table>& tables);
Table ranks_table(const Job& job, const analysis::Ranks& ranks, const ViewIndex& views);
Table processes_table(const analysis::Selection& selection, const ViewIndex& views);

}  // namespace memtally::report::page
