// The text report's sections on jobs of several processes or captures.
#include <fmt/core.h>

#include <algorithm>

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/overview.hpp"
#include "analysis/process_tree.hpp"
#include "analysis/stacks/names.hpp"
#include "report/text/text_sections.hpp"

namespace memtally::report::text {

void write_processes(const Context& context) {
  const analysis::Job& job = context.job;
  const analysis::CaptureFile& file = job.file_of(context.main);
  analysis::Selection together = context.selection;
  std::erase_if(together.processes, [&](const Process* each) { return &job.file_of(*each) != &file; });
  const bool only_execs = analysis::pid_count(job.processes_of(file)) < 2;
  if (together.processes.size() < 2 || (only_execs && !context.wants_more())) return;

  const auto is_minor = [&](const Process* each) {
    return each->pid == context.main.pid ||
           (each->peak_rss_bytes < context.main.peak_rss_bytes / 10 && each->exit_status.value_or(0) == 0);
  };
  // The title has counted them.
  if (context.is_crowded() && std::ranges::all_of(together.processes, is_minor)) return;

  const std::string title = job.files.size() > 1 ? "Processes of " + file_label(file) : "Processes";
  const auto peak = analysis::peak_pss_text(file.run, job.processes_of(file));
  context.terminal.heading(title,
                           context.selection.is_whole() && peak
                               ? fmt::format("a peak of {} together, counting shared pages once", *peak)
                               : "");
  Table table{{{"peak RSS"},
               {"requested"},
               {"allocations"},
               {"pid"},
               {"ending", Fit::whole},
               {"command", Fit::prose, Tone::accent}}};
  constexpr size_t kDeepestIndent = 10;
  for (const auto& [process, depth] : process_tree(together, context.rows(kManyRows))) {
    const bool recorded = process->not_recorded.empty();
    std::vector<std::string> command = process->command;
    if (!command.empty()) command[0] = analysis::program_name(*process);
    const std::string branch =
        depth > 0 ? std::string(2 * std::min(depth - 1, kDeepestIndent), ' ') + "└ " : "";
    table.add({analysis::peak_rss_text(file.run, *process, "≥ "),
               recorded ? context.estimate(bytes_text(process->totals.peak_bytes)) : "not recorded",
               recorded ? context.estimate(count_text(process->totals.allocations)) : "",
               std::to_string(process->pid), ending_text(job, *process),
               branch + (process->forked ? "(fork) " : "") + analysis::command_line(command)});
  }
  const size_t hidden = process_tree(together, together.processes.size()).size() - table.rows.size();
  add_rest_row(table, 5, hidden);
  context.terminal.table(std::move(table));
}

void write_ranks(const Context& context, const analysis::Ranks& ranks) {
  if (ranks.rows.empty()) return;
  context.terminal.heading("Ranks", ranks.standout
                                        ? file_label(*ranks.rows[ranks.standout->row].file) + " stands out"
                                        : "none stands out");
  Table table{{{"", Fit::name, Tone::accent}}};
  for (const analysis::ProcessMetricInfo& figure : analysis::kProcessMetrics)
    table.columns.push_back({std::string(figure.label)});
  table.columns.push_back({"host", Fit::prose, Tone::faint});
  const auto add = [&](const std::string& name, const std::string& host, const analysis::RankRow* rank,
                       auto bytes_of) {
    std::vector<std::string> cells{name};
    for (size_t figure = 0; figure < analysis::kProcessMetrics.size(); ++figure) {
      const std::string text = bytes_text(bytes_of(figure));
      cells.push_back(ranks.spreads[figure].most == 0                               ? ""
                      : rank != nullptr && !rank->recorded[figure]                  ? "not recorded"
                      : is_estimate(context.job, analysis::kProcessMetrics[figure]) ? "~" + text
                                                                                    : text);
    }
    cells.push_back(host);
    table.add(std::move(cells));
  };

  constexpr size_t kMaxRanks = 8;
  const std::vector<size_t> shown =
      leading_ranks(ranks, context.rows(ranks.rows.size() > kMaxRanks ? kManyRows : kMaxRanks));
  for (const size_t index : shown) {
    const analysis::RankRow& row = ranks.rows[index];
    const bool stands_out = ranks.standout && ranks.standout->row == index;
    add(file_label(*row.file) + (stands_out ? " ◀" : ""), row.file->run.host, &row,
        [&](size_t figure) { return row.figures[figure].bytes; });
  }
  add_rest_row(table, 0, ranks.rows.size() - shown.size());
  const auto add_spread = [&](const std::string& name, uint64_t analysis::Spread::*which) {
    add(name, "", nullptr, [&](size_t figure) { return ranks.spreads[figure].*which; });
  };
  if (shown.size() < ranks.rows.size()) add_spread("least", &analysis::Spread::least);
  if (ranks.rows.size() > 2) add_spread("median", &analysis::Spread::median);
  if (shown.size() < ranks.rows.size()) add_spread("most", &analysis::Spread::most);
  context.terminal.table(std::move(table));
}

}  // namespace memtally::report::text
