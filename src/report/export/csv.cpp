#include "report/export/csv.hpp"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/coverage.hpp"
#include "analysis/stacks/names.hpp"
#include "analysis/stacks/owners.hpp"
#include "report/printable.hpp"

namespace memtally::report {
namespace {

std::string csv_field(std::string_view raw) {
  std::string text = printable(raw);
  if (analysis::trimmed(text).find_first_of("=+-@") == 0) text.insert(0, 1, '\'');
  // Where the decimal mark is a comma, spreadsheets split at semicolons.
  if (text.find_first_of("\",;") == std::string::npos) return text;
  return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
}

std::string csv_heading(const analysis::StackMetricInfo& metric) {
  constexpr std::array<const char*, 3> kSuffixes = {"", "_bytes", "_ns"};
  return absl::StrReplaceAll(std::string(metric.name), {{"-", "_"}}) +
         kSuffixes[static_cast<size_t>(metric.unit)];
}

}  // namespace

void write_csv(std::ostream& out, const analysis::Selection& selection,
               std::optional<analysis::StackMetric> asked) {
  const analysis::Job& job = selection.job;
  const auto metrics = asked ? std::vector{info(*asked)} : metrics_of(selection);
  const bool estimated = is_estimate(selection, metrics[0].metric);
  const bool complete = is_complete(job);

  out << "host,rank,pid,program,function,file,line,via,callers";
  for (const analysis::StackMetricInfo& metric : metrics) out << ',' << csv_heading(metric);
  out << ",estimated,complete\r\n";

  for (const analysis::Process* process : selection.processes) {
    const capture::Run& run = job.file_of(*process).run;
    const std::optional<int> rank = process->rank ? process->rank : run.rank;
    const std::string who = fmt::format("{},{},{},{}", csv_field(run.host), rank ? std::to_string(*rank) : "",
                                        process->pid, csv_field(analysis::program_name(*process)));
    std::vector<std::vector<analysis::StackValue>> columns;
    columns.reserve(metrics.size());
    for (const analysis::StackMetricInfo& metric : metrics) {
      columns.push_back(stack_values(selection.only(*process), metric.metric));
    }
    for (const analysis::Owner& owner : owners(job.stacks, {columns.begin(), columns.end()})) {
      const analysis::Symbol& frame = *owner.site.frames[0];
      out << fmt::format("{},{},{},{},{},{},{},{},{}\r\n", who, csv_field(frame.function),
                         csv_field(frame.file.empty() ? frame.module : frame.file),
                         frame.line != 0 ? std::to_string(frame.line) : "", csv_field(owner.site.via),
                         csv_field(owner.site.callers()), fmt::join(owner.values, ","), estimated, complete);
    }
  }
}

}  // namespace memtally::report
