// The JSON of `diff` and `query`.
#include "report/json/json.hpp"
#include "report/json/json_support.hpp"

namespace memtally::report {
namespace json {
namespace {

Json change_json(const analysis::Change& change) {
  constexpr std::array kUnitNames = {"count", "bytes", "ns"};
  return {{"name", change.name},
          {"unit", kUnitNames[static_cast<size_t>(change.unit)]},
          {"old", number(change.old_value)},
          {"new", number(change.new_value)}};
}

Json stack_change_json(const analysis::StackChange& change) {
  Json entry = change_json(change);
  add_site(entry, change.site);
  return entry;
}

}  // namespace
}  // namespace json

void write_diff_json(std::ostream& out, const analysis::Job& old_job, const analysis::Job& new_job,
                     const analysis::Diff& diff) {
  json::Json report;
  report["format"] = json::kFormat;
  report["estimated"] = diff.estimated;
  report["coverage"] = {{"old", json::coverage_json(old_job)}, {"new", json::coverage_json(new_job)}};
  report["warnings"] = diff.warnings;
  report["metric"] = info(diff.metric).name;
  report["totals"] = json::array_of(diff.totals, json::change_json);
  report["stacks"] = json::array_of(diff.stacks, json::stack_change_json);
  report["categories"] = json::array_of(diff.categories, json::change_json);
  report["buffers"] = json::array_of(diff.buffers, json::change_json);
  report["operations"] = json::array_of(diff.operations, json::change_json);
  report["counters"] = json::array_of(diff.counters, json::change_json);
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
