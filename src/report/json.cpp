#include "report/json.hpp"

#include <nlohmann/json.hpp>

#include "analysis/buffers.hpp"
#include "analysis/coverage.hpp"
#include "analysis/growth.hpp"
#include "analysis/overview.hpp"

namespace memtally::report {
namespace {

using Json = nlohmann::ordered_json;
using analysis::Job;
using analysis::Process;

constexpr int kJsonFormat = 1;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}
Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json array_of(const auto& items, auto convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json stack_json(const Job& job, analysis::StackId stack) {
  return array_of(job.stacks.frames(stack), [](const analysis::Symbol* symbol) { return symbol->name; });
}

Json rss_json(const Process& process) {
  const capture::Picture picture = analysis::rss_at_peak(process);
  Json rss = {{"total", picture.total()}};
  for (size_t part = 0; part < picture.parts.size(); ++part) {
    rss[std::string(capture::kRssPartNames[part])] = picture.parts[part];
  }
  return rss;
}

Json buffers_json(const Job& job, const Process& process) {
  auto rows = buffer_rows(job.stacks, process.buffers.at_peak);
  std::erase_if(rows, [](const analysis::BufferRow& row) { return row.is_view; });
  return array_of(rows, [](const analysis::BufferRow& row) {
    return Json{{"bytes", row.bytes},          {"count", row.count},           {"dtype", or_null(row.dtype)},
                {"shape", or_null(row.shape)}, {"name", or_null(row.name)},    {"op", or_null(row.operation)},
                {"site", or_null(row.site)},   {"device", or_null(row.device)}};
  });
}

Json device_json(const capture::Device& device) {
  Json counters = Json::object();
  for (const auto& [name, value] : device.counters) counters[name] = value;
  return {{"name", device.name}, {"api", device.api}, {"counters", counters}};
}

Json process_json(const Job& job, const Process& process) {
  return {
      {"pid", process.pid},
      {"parent_pid", process.parent_pid},
      {"command", process.command},
      {"exit_status", or_null(process.exit_status)},
      {"ending", analysis::ending_name(process.ending)},
      {"oom_killed", process.oom_killed},
      {"not_recorded", or_null(process.not_recorded)},
      {"allocations", process.totals.allocations},
      {"allocated_bytes", process.totals.allocated_bytes},
      {"peak_bytes", process.totals.peak_bytes},
      {"leaked_bytes", process.totals.leaked_bytes},
      {"peak_rss_bytes", process.peak_rss_bytes},
      {"rss", rss_json(process)},
      {"buffers", buffers_json(job, process)},
      {"growth", array_of(analysis::find_growth(process),
                          [&](const analysis::Growth& growth) {
                            return Json{{"bytes", growth.bytes},
                                        {"bytes_per_second", growth.bytes_per_second},
                                        {"bytes_per_step", or_null(growth.bytes_per_step)},
                                        {"stack", stack_json(job, growth.stack)}};
                          })},
      {"devices", array_of(process.devices, device_json)},
      {"counters",
       array_of(
           process.counters,
           [](const capture::Counter& counter) {
             return Json{{"category", counter.category}, {"name", counter.name}, {"value", counter.value}};
           })},
  };
}

}  // namespace

void write_json(std::ostream& out, const analysis::Selection& selection) {
  const Job& job = selection.job;
  const Json report = {
      {"format", kJsonFormat},
      {"complete", is_complete(job)},
      {"estimated", job.is_sampled()},
      {"warnings", warnings(job)},
      {"peak_pss_bytes", peak_pss_bytes(job)},
      {"processes",
       array_of(selection.processes, [&](const Process* each) { return process_json(job, *each); })},
  };
  out << report.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
}

}  // namespace memtally::report
