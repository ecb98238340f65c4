// The JSON of `report` with --from or --to.
#include "analysis/coverage.hpp"
#include "report/json/json.hpp"
#include "report/json/json_support.hpp"
#include "report/sections/span.hpp"

namespace memtally::report {
namespace json {
namespace {

Json process_in_span_json(const Subject& subject) {
  const Job& job = subject.job();
  const Process& process = subject.process;
  const analysis::HeapSpan span = heap_span(job, process, subject.heap());
  const analysis::SpanPeak rss = rss_in_span(job, process);
  const bool is_recorded = process.not_recorded.empty();
  const auto recorded = [&](uint64_t value) { return is_recorded ? Json(value) : Json(); };
  const Table live = live_table(subject, span);
  return {{"pid", process.pid},
          {"capture", &job.file_of(process) - job.files.data()},
          {"command", process.command},
          {"name", or_null(process.name)},
          {"not_recorded", or_null(process.not_recorded)},
          {"start_bytes", recorded(analysis::total_of(span.before))},
          {"end_bytes", recorded(analysis::total_of(span.after))},
          {"gained_bytes", recorded(analysis::total_of(span.gained()))},
          {"floor_bytes", recorded(span.floor_bytes)},
          {"allocations", recorded(span.allocations)},
          {"allocated_bytes", recorded(span.allocated_bytes)},
          {"peak_bytes", recorded(span.peak.at_least)},
          {"peak_at_most_bytes", recorded(span.peak.at_most)},
          {"polled_rss_bytes", rss.at_least > 0 ? Json(rss.at_least) : Json()},
          {"gained", rows_json(job.span->from ? gained_table(subject, span) : live)},
          {"given_back", rows_json(given_back_table(subject, span))},
          {"live", rows_json(live)},
          {"heaps", is_recorded ? rows_json(span_heaps_table(subject)) : Json::array()}};
}

}  // namespace

Json span_json(const analysis::RunSpan& span) {
  return {{"unit", span.is_in_steps ? "steps" : "ns"},
          {"from", or_null(span.from)},
          {"to", or_null(span.to)},
          {"resolution", span.resolution}};
}

}  // namespace json

void write_span_json(std::ostream& out, const analysis::Selection& selection, size_t rows, size_t depth) {
  const analysis::Job& job = selection.job;
  const analysis::Suppressions none;
  json::Json report;
  report["format"] = json::kFormat;
  report["complete"] = is_complete(job);
  report["estimated"] = selection.is_sampled();
  report["heap"] = selection.is_of_host() ? capture::kHostHeap : selection.heap;
  report["coverage"] = json::coverage_json(job);
  report["warnings"] = warnings(job);
  report["span"] = json::span_json(*job.span);
  report["processes"] =
      json::array_of(inside_span(selection).processes, [&](const analysis::Process* process) {
        return json::process_in_span_json({selection, *process, none, {rows, depth}});
      });
  out << json::dumped(report, 2) << '\n';
}

}  // namespace memtally::report
