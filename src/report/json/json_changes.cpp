// The JSON of `diff` and `query`.
#include "report/json/json.hpp"
#include "report/json/json_support.hpp"

namespace memtally::report {
void write_diff_json(std::ostream& out, const analysis::Job& old_job, const analysis::Job& new_job,
                     const analysis::Diff& diff) {
  json::Json report;
  report["format"] = json::kFormat;
  report["estimated"] = diff.estimated;
  report["coverage"] = {{"old", json::coverage_json(old_job)}, {"new", json::coverage_json(new_job)}};
  report["warnings"] = diff.warnings;
  if (old_job.span && new_job.span)
    report["span"] = {{"old", json::span_json(*old_job.span)}, {"new", json::span_json(*new_job.span)}};
  report["metric"] = info(diff.metric).name;
  report["totals"] = json::rows_json(changes_table("", diff.totals));
  report["stacks"] = json::rows_json(stack_changes_table(diff.stacks, {kEveryRow}, kEveryRow));
  report["heaps"] = json::rows_json(changes_table("", diff.heaps));
  report["holders"] = json::rows_json(changes_table("", diff.holders));
  report["categories"] = json::rows_json(changes_table("", diff.categories));
  report["buffers"] = json::rows_json(changes_table("", diff.buffers));
  report["operations"] = json::rows_json(changes_table("", diff.operations));
  report["counters"] = json::rows_json(changes_table("", diff.counters));
  out << json::dumped(report, 2) << '\n';
}

std::string row_json(std::span<const std::string> columns, std::span<const capture::SqlValue> values) {
  json::Json row = json::Json::object();
  for (size_t i = 0; i < columns.size(); ++i) {
    // A join can give two columns one name.
    std::string key = columns[i];
    for (int repeat = 1; row.contains(key); ++repeat) key = columns[i] + ":" + std::to_string(repeat);
    row[key] = std::visit([](const auto& value) { return json::Json(value); }, values[i]);
  }
  return json::dumped(row, -1);
}

}  // namespace memtally::report
