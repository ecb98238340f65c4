#include "report/json/json.hpp"

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/memory/buffers.hpp"
#include "analysis/memory/cgroup_parts.hpp"
#include "analysis/memory/growth.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/overview.hpp"
#include "analysis/stacks/owners.hpp"
#include "analysis/work/devices.hpp"
#include "analysis/work/operations.hpp"
#include "report/json/json_support.hpp"

namespace memtally::report {
namespace json {
namespace {

using analysis::Job;
using analysis::Process;

/// For the sizes of which 0 means "not recorded".
Json measured(uint64_t bytes) { return bytes > 0 ? Json(bytes) : Json(); }

/// Without a snapshot, the total is the peak and the parts are not known.
Json rss_json(const Process& process) {
  const capture::RssSnapshot snapshot = analysis::rss_at_peak(process);
  Json rss = {{"total", measured(process.peak_snapshot ? snapshot.total() : process.peak_rss_bytes)}};
  for (size_t part = 0; part < snapshot.parts.size(); ++part) {
    rss[std::string(capture::kRssPartNames[part])] =
        process.peak_snapshot ? Json(snapshot.parts[part]) : Json();
  }
  return rss;
}

Json files_json(const Process& process) {
  Json files = Json::array();
  for (const analysis::RssRow& row : analysis::rss_rows(process)) {
    for (const capture::ResidentFile& file : row.files) {
      files.push_back({{"path", file.path},
                       {"part", capture::kRssPartNames[static_cast<size_t>(file.part)]},
                       {"resident_bytes", file.resident_bytes}});
    }
  }
  return files;
}

/// `keys` name the owners' values.
Json owners_json(std::vector<analysis::Owner> owners, size_t rows, const std::vector<const char*>& keys) {
  owners.resize(std::min(owners.size(), rows));
  return array_of(owners, [&](const analysis::Owner& owner) {
    Json entry;
    for (size_t i = 0; i < keys.size(); ++i) entry[keys[i]] = owner.values[i];
    add_site(entry, owner.site);
    return entry;
  });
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

Json pool_json(const capture::Pool& pool) {
  return {{"name", pool.name},
          {"device", or_null(pool.device)},
          {"reserved_bytes", pool.reserved_bytes},
          {"peak_used_bytes", pool.peak_used_bytes}};
}

Json growth_json(const Job& job, const Process& process) {
  return array_of(analysis::find_growth(process), [&](const analysis::Growth& growth) {
    return Json{{"bytes", growth.bytes},
                {"bytes_per_second", growth.bytes_per_second},
                {"bytes_per_step", or_null(growth.bytes_per_step)},
                {"stack", frame_names(job.stacks.frames(growth.stack))}};
  });
}

Json failures_json(const Job& job, const std::vector<capture::FailedRequest>& failures) {
  return array_of(failures, [&](const capture::FailedRequest& failure) {
    return Json{{"bytes", failure.bytes},
                {"count", failure.count},
                {"live_bytes", failure.live_bytes},
                {"stack", frame_names(job.stacks.frames(failure.stack))}};
  });
}

Json operation_json(const analysis::OperationRow& row) {
  return {{"name", row.name},
          {"is_phase", row.is_phase},
          {"calls", row.calls},
          {"time_ns", row.time_ns},
          {"self_time_ns", row.self_time_ns},
          {"allocations", row.allocations},
          {"allocated_bytes", row.allocated_bytes}};
}

Json kernel_json(const capture::Kernel& kernel) {
  return {{"name", kernel.name}, {"launches", kernel.launches}, {"time_ns", kernel.time_ns}};
}

Json device_operation_json(const capture::DeviceOperation& operation) {
  return {{"name", operation.name},
          {"launches", operation.launches},
          {"kernel_time_ns", operation.kernel_time_ns},
          {"transfers", operation.transfers},
          {"transferred_bytes", operation.transferred_bytes},
          {"transfer_time_ns", operation.transfer_time_ns},
          {"allocated_bytes", operation.allocated_bytes}};
}

Json devices_json(const Job& job, const Process& process) {
  return array_of(process.devices, [&](const capture::Device& device) {
    Json counters = Json::object();
    for (const auto& [name, value] : device.counters) counters[name] = value;
    return Json{{"name", device.name},
                {"api", device.api},
                {"counters", counters},
                {"kernels", array_of(analysis::kernels_by_time(device), kernel_json)},
                {"operations", array_of(analysis::device_operations_by_time(device), device_operation_json)},
                {"failures", failures_json(job, device.failures)}};
  });
}

Json gap_json(const capture::DeviceGap& gap) { return {{"api", gap.api}, {"reason", gap.reason}}; }

Json counter_json(const capture::Counter& counter) {
  Json entry = {{"category", counter.category}, {"name", counter.name}, {"value", number(counter.value)}};
  if (counter.core) entry["core"] = *counter.core;
  return entry;
}

Json process_json(const Job& job, const Process& process, const analysis::Suppressions& suppressions,
                  size_t rows, size_t depth) {
  const analysis::Leaks leaks = find_leaks(job, process, suppressions);
  Json entry;
  entry["pid"] = process.pid;
  entry["parent_pid"] = process.parent_pid;
  entry["capture"] = &job.file_of(process) - job.files.data();
  entry["command"] = process.command;
  entry["exit_status"] = or_null(process.exit_status);
  entry["ending"] = ending_name(job, process);
  entry["oom_killed"] = process.oom_killed;
  entry["not_recorded"] = or_null(process.not_recorded);
  entry["coverage"] = coverage_json(job, process);
  entry["allocator"] = or_null(process.allocator);
  entry["steps"] = process.step_count;
  const auto recorded = [&](uint64_t value) { return process.not_recorded.empty() ? Json(value) : Json(); };
  entry["allocations"] = recorded(process.totals.allocations);
  entry["allocated_bytes"] = recorded(process.totals.allocated_bytes);
  entry["temporary_blocks"] = recorded(process.totals.temporary);
  entry["peak_bytes"] = recorded(process.totals.peak_bytes);
  entry["leaked_bytes"] = recorded(process.totals.leaked_bytes);
  entry["suppressed_bytes"] = recorded(leaks.suppressed_bytes);
  entry["peak_rss_bytes"] = measured(process.peak_rss_bytes);
  entry["rss"] = rss_json(process);
  entry["swap_bytes"] = process.peak_snapshot ? Json(process.peak_snapshot->snapshot.swap_bytes) : Json();
  entry["files"] = files_json(process);
  entry["owners"] = owners_json(peak_leaders(job, process, rows, depth).owners, rows,
                                {"peak_bytes", "resident_bytes", "requested_bytes"});
  if (!process.peak_snapshot) {
    for (Json& owner : entry["owners"]) owner["resident_bytes"] = owner["requested_bytes"] = Json();
  }
  entry["leaks"] = owners_json(leaders(job.stacks, {leaks.bytes, leaks.blocks}, rows, depth).owners, rows,
                               {"bytes", "blocks"});
  entry["failures"] = failures_json(job, process.failures);
  entry["buffers"] = buffers_json(job, process);
  entry["buffer_anomalies"] = recorded(process.buffers.anomalies);
  entry["pools"] = array_of(process.buffers.pools, pool_json);
  entry["growth"] = growth_json(job, process);
  entry["operations"] = array_of(operation_rows(analysis::Selection(job, process)), operation_json);
  entry["devices"] = devices_json(job, process);
  entry["devices_not_recorded"] = array_of(process.device_gaps, gap_json);
  entry["counters"] = array_of(process.counters, counter_json);
  return entry;
}

Json cgroup_json(const capture::CgroupMemory& cgroup) {
  const auto parts = analysis::cgroup_parts(cgroup);
  return {{"time_ns", cgroup.time_ns},
          {"current_bytes", cgroup.current_bytes},
          {"oom_kills", cgroup.oom_kills},
          {"anonymous_bytes", parts ? Json(parts->anonymous) : Json()},
          {"page_cache_bytes", parts ? Json(parts->page_cache) : Json()},
          {"shared_bytes", parts ? Json(parts->shared) : Json()},
          {"kernel_bytes", parts ? Json(parts->kernel) : Json()}};
}

Json captures_json(const Job& job, const analysis::Ranks& ranks) {
  return array_of(job.files, [&](const analysis::CaptureFile& file) {
    const capture::Run& run = file.run;
    return Json{{"path", file.path},
                {"host", run.host},
                {"rank", or_null(run.rank)},
                {"duration_ns", run.duration_ns},
                {"sample_bytes", run.sample_bytes},
                {"memory_limit_bytes", or_null(run.memory_limit_bytes)},
                {"cgroup", run.cgroup ? cgroup_json(*run.cgroup) : Json()},
                {"stop_reason", or_null(run.stop_reason)},
                {"stands_out", ranks.standout && ranks.rows[ranks.standout->row].file == &file}};
  });
}

Json finding_json(const analysis::Finding& finding) {
  return {{"id", finding.id},
          {"pid", finding.process != nullptr ? Json(finding.process->pid) : Json()},
          {"evidence", finding.evidence},
          {"remedy", finding.remedy}};
}

}  // namespace
}  // namespace json

void write_json(std::ostream& out, const analysis::Selection& selection,
                const analysis::Suppressions& suppressions, size_t rows, size_t depth) {
  const analysis::Job& job = selection.job;
  const analysis::Ranks ranks = compare_ranks(job, suppressions);
  json::Json report;
  report["format"] = json::kFormat;
  report["complete"] = is_complete(job);
  report["estimated"] = job.is_sampled();
  report["coverage"] = json::coverage_json(job);
  report["warnings"] = warnings(job);
  report["findings"] = json::array_of(findings(selection, ranks, suppressions), json::finding_json);
  report["peak_pss_bytes"] = json::measured(peak_pss_bytes(job));
  report["captures"] = json::captures_json(job, ranks);
  report["processes"] = json::array_of(selection.processes, [&](const analysis::Process* process) {
    return json::process_json(job, *process, suppressions, rows, depth);
  });
  out << json::dumped(report, 2) << '\n';
}

}  // namespace memtally::report
