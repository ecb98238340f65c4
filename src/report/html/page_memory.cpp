// The page's tables of host memory, processes and ranks.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/memory/leaks.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/overview.hpp"
#include "analysis/process_tree.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/owners.hpp"
#include "report/html/page_parts.hpp"

namespace memtally::report::page {
namespace {

using analysis::Owner;

/// `units` has one for each of the owners' values.
void add_owners(Table& table, const Subject& subject, const std::vector<Owner>& all,
                const std::vector<Unit>& units) {
  add_rows(table, all, subject.room.rows, [&](const Owner& owner) {
    Row row;
    for (size_t i = 0; i < units.size(); ++i) {
      row.push_back(owner.values[i] > 0 ? figure_cell(units[i], owner.values[i], subject.is_sampled())
                                        : Cell{});
    }
    return with_site(std::move(row), owner.site);
  });
}

Table growth_table(const Subject& subject) {
  Table table{"Growth", "Live bytes that keep rising, even if they are freed before exit.",
              with_site({{"Gained", "bar"}, {"Rate"}, {"Live bytes", "trend"}}), StackMetric::growth};
  add_rows(table, growers(subject.selection()), subject.room.rows, [&](const analysis::Grower& grower) {
    return with_site({bytes_cell(grower.bytes, subject.is_sampled()),
                      {marked(rate_text(grower), subject.is_sampled()), grower.bytes_per_second},
                      {.trend = site_history(subject.job, grower)}},
                     grower.site);
  });
  return table;
}

Table owners_table(const Subject& subject) {
  Table table{"Owners", "What each site had asked for at the peak, and what it had resident at peak RSS.",
              with_site({{"Requested", "bar"}, {"Resident", "bar"}}), StackMetric::peak};
  std::vector<Owner> all = peak_owners(subject.job, subject.process);
  std::ranges::stable_sort(all, std::greater{}, [](const Owner& owner) {
    return std::max(owner.values[analysis::kAtPeak], owner.values[analysis::kResident]);
  });
  add_owners(table, subject, all, {Unit::bytes, Unit::bytes});
  return table;
}

Table leaks_table(const Subject& subject) {
  const analysis::Leaks leaks = find_leaks(subject.job, subject.process, subject.suppressions);
  Table table{"Leaks", "Live when the process ended.", with_site({{"Bytes", "bar"}, {"Blocks"}}),
              StackMetric::leaked};
  if (leaks.suppressed_bytes > 0) {
    table.note += fmt::format(" Another {} is suppressed here, but not in the flame graph.",
                              marked(bytes_text(leaks.suppressed_bytes), subject.is_sampled()));
  }
  add_owners(table, subject, owners(subject.job.stacks, {leaks.bytes, leaks.blocks}),
             {Unit::bytes, Unit::count});
  return table;
}

Table churn_table(const Subject& subject) {
  const auto values = [&](StackMetric metric) { return stack_values(subject.selection(), metric); };
  Table table{"Churn", "Who allocates most often. A temporary is freed before its thread's next allocation.",
              with_site({{"Calls", "bar"}, {"Bytes"}, {"Temporaries"}}), StackMetric::allocations};
  add_owners(table, subject,
             owners(subject.job.stacks, {values(StackMetric::allocations), values(StackMetric::allocated),
                                         values(StackMetric::temporary)}),
             {Unit::count, Unit::bytes, Unit::count});
  return table;
}

Table files_table(const Subject& subject) {
  Table table{"Files",
              "Mapped files and libraries, at peak RSS.",
              {{"Resident", "bar"}, {"Mapped"}, {"Counted as", "text"}, {"Path", "code"}}};
  for (const analysis::RssRow& part : analysis::rss_rows(subject.process)) {
    add_rows(table, part.files, subject.room.rows, [&](const capture::ResidentFile& file) {
      return Row{bytes_cell(file.resident_bytes), bytes_cell(file.mapped_bytes), {part.label}, {file.path}};
    });
  }
  return table;
}

Table failures_table(const Subject& subject) {
  Table table{"Failures", "Requests that were refused. They are in no total.",
              with_site({{"Last request"}, {"Times"}, {"Live by then"}, {"Of", "text"}})};
  const auto add = [&](const std::vector<capture::FailedRequest>& failures, const std::string& place) {
    add_rows(table, failures, subject.room.rows, [&](const capture::FailedRequest& failure) {
      return with_site(
          {bytes_cell(failure.bytes), count_cell(failure.count), bytes_cell(failure.live_bytes), {place}},
          site_of(subject.job.stacks, failure.stack));
    });
  };
  add(subject.process.failures, "the host");
  for (const capture::Device& device : subject.process.devices) add(device.failures, device.name);
  return table;
}

Cell link_cell(std::string text, const Process* process, const ViewIndex& views) {
  const auto view = views.find(process);
  return {std::move(text), {}, view != views.end() ? std::optional(view->second) : std::nullopt};
}

}  // namespace

std::vector<Table> process_tables(const Subject& subject) {
  const bool grows = analysis::total_growth(subject.process).bytes >= analysis::kNotableGrowthBytes;
  std::vector<Table> tables{failures_table(subject)};
  if (grows) tables.push_back(growth_table(subject));
  tables.push_back(owners_table(subject));
  add_work_tables(subject, tables);
  if (!grows) tables.push_back(growth_table(subject));
  for (const auto make : {leaks_table, churn_table, files_table}) tables.push_back(make(subject));
  return tables;
}

Table ranks_table(const Job& job, const analysis::Ranks& ranks, const ViewIndex& views) {
  Table table{"Ranks", "The highest figure of any process in each capture.", {{"Capture", "text"}}};
  for (const analysis::ProcessMetricInfo& figure : analysis::kProcessMetrics)
    table.columns.push_back({std::string(figure.label), "bar"});
  table.columns.push_back({"Host", "faint"});
  for (size_t index = 0; index < ranks.rows.size(); ++index) {
    const analysis::RankRow& rank = ranks.rows[index];
    const bool stands_out = ranks.standout && ranks.standout->row == index;
    const auto linked =
        static_cast<size_t>(stands_out ? ranks.standout->figure : analysis::ProcessMetric::rss);
    Row row{link_cell(file_label(*rank.file) + (stands_out ? " ◀ stands out" : ""),
                      rank.figures[linked].process, views)};
    for (size_t i = 0; i < rank.figures.size(); ++i) {
      const analysis::ProcessMetricInfo& figure = analysis::kProcessMetrics[i];
      const bool is_missing = !rank.recorded[i] && ranks.spreads[i].most > 0;
      row.push_back(is_missing ? Cell{"not recorded"}
                               : bytes_cell(rank.figures[i].bytes, is_estimate(job, figure)));
    }
    row.push_back({rank.file->run.host});
    table.rows.push_back(std::move(row));
  }
  return table;
}

Table processes_table(const analysis::Selection& selection, const ViewIndex& views) {
  const Job& job = selection.job;
  Table table{"Processes",
              "",
              {{"Process", "text"},
               {"Peak RSS", "bar"},
               {"Peak requested", "bar"},
               {"Allocations"},
               {"Ran for"},
               {"Ending", "text"},
               {"Command", "faint"}}};
  for (const analysis::TreeRow& each : process_tree(selection, kFullRoom.rows)) {
    const Process& process = *each.process;
    if (!views.contains(&process)) table.note = "For a process that has no link, make a page with --pid.";
    table.rows.push_back(
        {link_cell(process_label(job, process), &process, views),
         {analysis::peak_rss_text(job.file_of(process).run, process, "≥ "),
          static_cast<double>(process.peak_rss_bytes)},
         process.not_recorded.empty() ? bytes_cell(process.totals.peak_bytes, job.is_sampled())
                                      : Cell{"not recorded"},
         process.not_recorded.empty() ? count_cell(process.totals.allocations, job.is_sampled()) : Cell{},
         time_cell(analysis::lifetime_ns(process)),
         {ending_text(job, process)},
         {(process.forked ? "(fork) " : "") + analysis::command_line(process.command)}});
  }
  table.left_out = process_tree(selection, selection.processes.size()).size() - table.rows.size();
  return table;
}

}  // namespace memtally::report::page
