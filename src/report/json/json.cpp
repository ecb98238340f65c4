#include "report/json/json.hpp"

#include "analysis/coverage.hpp"
#include "analysis/endings.hpp"
#include "analysis/findings/findings.hpp"
#include "analysis/memory/cgroup_parts.hpp"
#include "analysis/overview.hpp"
#include "report/json/json_support.hpp"
#include "report/json/json_training.hpp"

namespace memtally::report {
namespace json {
namespace {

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

Json devices_json(const Subject& subject) {
  return array_of(subject.process.devices, [&](const capture::Device& device) {
    Json counters = Json::object();
    for (const auto& [name, value] : device.counters) counters[name] = value;
    const Heap* heap = &analysis::heap_of(subject.process, device);
    return Json{{"name", device.name},
                {"api", device.api},
                {"uuid", or_null(device.uuid)},
                {"heap", heap->name},
                {"counters", counters},
                {"kernels", rows_json(kernels_table(subject, {&device, 1}))},
                {"operations", rows_json(device_work_table(subject, {&device, 1}))},
                {"failures", rows_json(failures_table(subject, {&heap, 1}))}};
  });
}

Json folded_json(const Subject& subject) {
  if (subject.process.folded_below_bytes == 0) return {};
  const capture::HeapTotals folded = analysis::folded_totals(subject.job(), subject.heap());
  return {{"below_bytes", subject.process.folded_below_bytes},
          {"allocations", folded.allocations},
          {"peak_bytes", folded.peak_bytes},
          {"leaked_bytes", folded.leaked_bytes}};
}

/// Null unless looks were asked for. The highest comes first.
Json looks_json(const Subject& subject) {
  const capture::Looks& looks = subject.process.looks;
  if (subject.run().look_directory.empty()) return {};
  const Json kept = array_of(looks.kept, [&](const capture::Look& look) {
    return Json{{"time_ns", look.time_ns},
                {"live_bytes", look.live_bytes},
                {"requested", look.is_requested},
                {"pause_ns", look.pause_ns},
                {"analysis_ns", look.analysis_ns},
                {"analysis_bytes", look.analysis_bytes},
                {"partial", or_null(look.partial_reason)},
                {"unreached_bytes", look.unreached_bytes},
                {"holders", rows_json(holder_paths_table(subject, look))}};
  });
  return {{"pauses", looks.pauses},
          {"pause_ns", looks.pause_ns},
          {"failure", or_null(looks.failure)},
          {"kept", kept}};
}

Json gap_json(const capture::DeviceGap& gap) { return {{"api", gap.api}, {"reason", gap.reason}}; }

/// Only the lists of owners and leaks are cut to the subject's extent.
Json process_json(const Subject& limited) {
  const Subject subject{
      limited.selection, limited.process, limited.suppressions, {kEveryRow, analysis::kAllFrames}};
  const Job& job = subject.job();
  const Process& process = subject.process;
  const Heap& heap = subject.heap();
  // Those of devices are listed with the devices.
  std::vector<const Heap*> failing = subject.selection.each_heap(process);
  if (subject.selection.heap.empty())
    std::erase_if(failing, [](const Heap* each) { return !each->device.empty(); });

  Json entry;
  entry["pid"] = process.pid;
  entry["parent_pid"] = process.parent_pid;
  entry["capture"] = &job.file_of(process) - job.files.data();
  entry["command"] = process.command;
  entry["name"] = or_null(process.name);
  entry["rank"] = or_null(process.rank ? process.rank : subject.run().rank);
  entry["exit_status"] = or_null(process.exit_status);
  entry["ending"] = ending_name(job, process);
  entry["attached"] = process.attached;
  entry["oom_killed"] = process.oom_killed;
  entry["not_recorded"] = or_null(process.not_recorded);
  entry["coverage"] = coverage_json(job, process);
  entry["allocator"] = or_null(process.allocator);
  entry["steps"] = process.step_count;
  const auto recorded = [&](uint64_t value) { return process.not_recorded.empty() ? Json(value) : Json(); };
  entry["allocations"] = recorded(heap.totals.allocations);
  entry["allocated_bytes"] = recorded(heap.totals.allocated_bytes);
  entry["temporary_blocks"] = heap.has_history ? recorded(heap.totals.temporary) : Json();
  entry["peak_bytes"] = recorded(heap.totals.peak_bytes);
  entry["leaked_bytes"] = recorded(heap.totals.leaked_bytes);
  entry["suppressed_bytes"] = recorded(find_leaks(job, process, heap, subject.suppressions).suppressed_bytes);
  entry["peak_rss_bytes"] = measured(process.peak_rss_bytes);
  entry["rss"] = rss_json(process);
  entry["swap_bytes"] = process.peak_snapshot ? Json(process.peak_snapshot->snapshot.swap_bytes) : Json();
  entry["files"] = rows_json(files_table(subject));
  entry["summarised"] = process.is_summarised;
  entry["folded"] = folded_json(subject);
  entry["heaps"] = rows_json(heaps_table(subject));
  entry["owners"] = rows_json(owners_table(limited));
  entry["leaks"] = rows_json(leaks_table(limited));
  entry["failures"] = rows_json(failures_table(subject, failing));
  entry["buffers"] = rows_json(tensors_table(subject, false));
  entry["buffer_anomalies"] = recorded(process.buffers.anomalies);
  entry["pools"] = rows_json(pools_table(subject));
  add_training_json(entry, job, process);
  entry["growth"] = rows_json(growth_table(subject, subject.only()));
  entry["holders"] = process.looks.kept.empty()
                         ? Json::array()
                         : rows_json(holder_paths_table(subject, process.looks.kept[0]));
  entry["looks"] = looks_json(subject);
  entry["operations"] = rows_json(operations_table(subject));
  entry["devices"] = devices_json(subject);
  entry["devices_not_recorded"] = array_of(process.device_gaps, gap_json);
  entry["counters"] = rows_json(counters_table(subject));
  // Only a counter that has a value for each core has this key.
  for (Json& counter : entry["counters"]) {
    if (counter["core"].is_null()) counter.erase("core");
  }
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
                {"stands_out", ranks.standout && ranks.kind == analysis::Workers::Kind::captures &&
                                   ranks.rows[ranks.standout->row].file == &file}};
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
  const analysis::Ranks ranks = compare_ranks(selection, suppressions);
  json::Json report;
  report["format"] = json::kFormat;
  report["complete"] = is_complete(job);
  report["estimated"] = selection.is_sampled();
  report["heap"] = selection.is_of_host() ? capture::kHostHeap : selection.heap;
  report["coverage"] = json::coverage_json(job);
  report["warnings"] = warnings(job);
  report["findings"] = json::array_of(findings(selection, ranks, suppressions), json::finding_json);
  report["peak_pss_bytes"] = json::measured(peak_pss_bytes(job));
  report["captures"] = json::captures_json(job, ranks);
  report["processes"] = json::array_of(selection.processes, [&](const analysis::Process* process) {
    return json::process_json({selection, *process, suppressions, {rows, depth}});
  });
  out << json::dumped(report, 2) << '\n';
}

}  // namespace memtally::report
