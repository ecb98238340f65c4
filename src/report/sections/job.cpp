// The sections on jobs of several processes or captures.
#include "analysis/endings.hpp"
#include "analysis/process_tree.hpp"
#include "analysis/stacks/names.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {

Table processes_table(const Selection& selection, const Extent& extent) {
  constexpr size_t kDeepestIndent = 10;
  const Job& job = selection.job;
  Table table{"Processes",
              "",
              {{"process", "", Kind::label, Column::detail},
               {"peak RSS", "", Kind::bytes, Column::bar},
               {"requested", "", Kind::bytes, Column::bar},
               {"allocations", "", Kind::count},
               {"pid", "", Kind::count},
               {"ran for", "", Kind::duration, Column::detail},
               {"ending", "", Kind::label},
               {"command", "", Kind::name}},
              "For a process that has no link, make a page with --pid."};
  table.add_rows(
      process_tree(selection, extent.rows_or(kManyRows)), kEveryRow, [&](const analysis::TreeRow& row) {
        const Process& process = *row.process;
        const Heap& heap = selection.heap_of(process);
        const bool is_recorded = process.not_recorded.empty();
        std::vector<std::string> command = process.command;
        if (!command.empty()) command[0] = analysis::program_name(process);
        const std::string branch =
            row.depth > 0 ? std::string(2 * std::min(row.depth - 1, kDeepestIndent), ' ') + "└ " : "";
        return Row{
            {.value = process_label(job, process), .link = &heap},
            worded(process.peak_rss_bytes, analysis::peak_rss_text(job.file_of(process).run, process, "≥ ")),
            is_recorded ? Cell{heap.totals.peak_bytes, selection.is_sampled()} : worded({}, "not recorded"),
            is_recorded ? Cell{heap.totals.allocations, selection.is_sampled()} : Cell(),
            worded(static_cast<uint64_t>(process.pid), std::to_string(process.pid)),
            {analysis::lifetime_ns(process)},
            {ending_text(job, process)},
            {branch + (process.forked ? "(fork) " : "") +
             (process.name.empty() ? "" : "[" + process.name + "] ") + analysis::command_line(command)}};
      });
  table.left_out = process_tree(selection, kEveryRow).size() - table.rows.size();
  return table;
}

Table ranks_table(const Selection& selection, const analysis::Ranks& ranks, const Extent& extent) {
  constexpr size_t kMaxRanks = 8;
  const auto& figures = analysis::kProcessMetrics;
  if (ranks.rows.empty()) return {};
  Table table{ranks.kind == analysis::Workers::Kind::titles ? "Workers" : "Ranks",
              ranks.standout ? ranks.rows[ranks.standout->row].label + " stands out" : "none stands out",
              {{"", "", Kind::frame}},
              "The highest figure of any process of each."};
  for (const auto& figure : figures)
    table.columns.push_back({std::string(figure.label), figure.key, Kind::bytes, Column::bar});
  table.columns.push_back({"host", "host", Kind::aside});

  // `bytes_of` gives nothing for a figure that was not recorded.
  const auto add = [&](Cell name, const std::string& host, auto bytes_of) {
    Row& row = table.rows.emplace_back(Row{std::move(name)});
    for (size_t index = 0; index < figures.size(); ++index) {
      const std::optional<uint64_t> bytes = bytes_of(index);
      row.push_back(ranks.spreads[index].most == 0 ? Cell()
                    : bytes                        ? Cell{*bytes, is_estimate(selection, figures[index])}
                                                   : worded({}, "not recorded"));
    }
    row.push_back({host});
  };
  const auto shown =
      leading_ranks(ranks, extent.rows_or(ranks.rows.size() > kMaxRanks ? kManyRows : kMaxRanks));
  for (const size_t place : shown) {
    const analysis::RankRow& rank = ranks.rows[place];
    const bool stands_out = ranks.standout && ranks.standout->row == place;
    const Process* linked =
        rank.figures[stands_out ? static_cast<size_t>(ranks.standout->figure) : 0].process;
    add({.value = rank.label + (stands_out ? " ◀" : ""),
         .link = linked != nullptr ? &selection.heap_of(*linked) : nullptr},
        rank.file->run.host, [&](size_t index) {
          return rank.recorded[index] ? std::optional(rank.figures[index].bytes) : std::nullopt;
        });
  }
  table.left_out = ranks.rows.size() - shown.size();
  const auto add_spread = [&](const std::string& name, uint64_t analysis::Spread::*which) {
    add({name}, "", [&](size_t index) { return ranks.spreads[index].*which; });
  };
  if (table.left_out > 0) add_spread("least", &analysis::Spread::least);
  if (ranks.rows.size() > 2) add_spread("median", &analysis::Spread::median);
  if (table.left_out > 0) add_spread("most", &analysis::Spread::most);
  return table;
}

}  // namespace memtally::report
