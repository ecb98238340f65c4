#include "report/export/perfetto.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/coverage.hpp"
#include "analysis/memory/rss.hpp"
#include "analysis/memory/timeline.hpp"
#include "analysis/stacks/site.hpp"
#include "analysis/units.hpp"
#include "report/export/trace_packets.hpp"

namespace memtally::report {
namespace {

/// The tracks of one process.
class ProcessTracks {
 public:
  using Track = TracePackets::Track;

  ProcessTracks(TracePackets& packets, const analysis::Selection& selection, const analysis::Process& process,
                Track root)
      : packets_(packets),
        job_(selection.job),
        heaps_(selection.heap.empty() ? analysis::heaps_of(process) : selection.each_heap(process)),
        process_(process),
        root_(root),
        offset_(clock_offset_ns(selection.job, process)),
        span_(job_.span ? job_.span->processes[static_cast<size_t>(process.id)] : analysis::ProcessSpan()) {}

  void write() {
    write_memory();
    write_spans();
    write_large_blocks();
    write_marks();
    for (const capture::Counter& counter : process_.counters) {
      const std::string core = counter.core ? fmt::format(" (core {})", *counter.core) : "";
      write_series(fmt::format("{}: {}{}", counter.category, counter.name, core), counter.units,
                   counter.samples, &capture::Counter::Sample::value);
    }
  }

 private:
  std::string estimate(const std::string& name) const {
    return job_.is_sampled() ? name + " (estimated)" : name;
  }

  bool is_in_span(uint64_t begin_ns, uint64_t end_ns) const {
    return begin_ns <= span_.to_ns && end_ns >= span_.from_ns;
  }

  /// A series that is zero throughout is left out.
  void write_series(const std::string& name, std::string_view units, const auto& points, auto value_of) {
    if (std::ranges::all_of(
            points, [](auto value) { return value == 0; }, value_of))
      return;
    const Track track = packets_.counter_track(root_, name, units);
    for (const auto& point : points) {
      if (!is_in_span(point.time_ns, point.time_ns)) continue;
      packets_.counter(track, offset_ + point.time_ns, static_cast<double>(std::invoke(value_of, point)));
    }
  }

  void write_memory() {
    using Point = capture::TimelinePoint;
    write_series("RSS", "bytes", process_.timeline, &Point::rss_bytes);
    write_series(estimate("requested"), "bytes", process_.timeline, &Point::live_bytes);
    write_series("device memory", "bytes", process_.timeline, &Point::device_bytes);
    for (const capture::Heap* heap : heaps_) {
      if (!heap->is_host())
        write_series("heap " + heap->name, "bytes", heap->timeline, &capture::HeapPoint::live_bytes);
    }
    for (size_t part = 0; part < capture::kRssPartNames.size(); ++part) {
      const std::string name = fmt::format("RSS: {}", capture::kRssPartNames[part]);
      write_series(analysis::is_heap(static_cast<capture::RssPart>(part)) ? estimate(name) : name, "bytes",
                   process_.snapshots,
                   [part](const capture::RssSnapshot& snapshot) { return snapshot.parts[part]; });
    }
  }

  void write_spans() {
    constexpr uint32_t kHost = UINT32_MAX;
    std::map<std::pair<uint32_t, uint64_t>, std::vector<TracePackets::Slice>> tracks;
    for (const capture::Span& span : process_.trace.spans) {
      if (!is_in_span(span.begin_ns, span.begin_ns + span.duration_ns)) continue;
      const uint64_t begin = offset_ + span.begin_ns;
      tracks[{span.kind <= capture::Span::Kind::phase ? kHost : span.device, span.track}].push_back(
          {span.name, begin, begin + span.duration_ns, span.bytes});
    }
    for (auto& [key, slices] : tracks) {
      const auto [device, number] = key;
      std::string name = fmt::format("thread {}", number);
      if (device < process_.devices.size()) {
        name = fmt::format("device {} ({}), queue {}", device, process_.devices[device].name, number);
      }
      packets_.slices(root_, name, std::move(slices), device == kHost);
    }
  }

  void write_large_blocks() {
    std::vector<TracePackets::Slice> slices;
    for (const capture::LargeBlock& block : process_.trace.large_blocks) {
      if (!is_in_span(block.allocated_ns, block.freed_ns.value_or(process_.end_ns))) continue;
      slices.push_back({fmt::format("{} from {}", analysis::bytes_text(block.bytes),
                                    site_of(job_.stacks, block.stack, 1).head()),
                        offset_ + block.allocated_ns, offset_ + block.freed_ns.value_or(process_.end_ns),
                        block.bytes});
    }
    if (slices.empty()) return;
    packets_.slices(packets_.track(root_, "large blocks"), "blocks", std::move(slices), false);
  }

  void write_marks() {
    if (!process_.steps.empty()) {
      const Track track = packets_.track(root_, "steps");
      for (const capture::StepMark& step : process_.steps) {
        if (!is_in_span(step.time_ns, step.time_ns)) continue;
        packets_.instant(track, offset_ + step.time_ns, fmt::format("step {}", step.number));
      }
    }
    const capture::Trace& trace = process_.trace;
    if (trace.dropped_spans == 0 && trace.dropped_large_blocks == 0) return;
    packets_.instant(
        packets_.track(root_, "left out"), offset_ + process_.start_ns,
        fmt::format("the capture had no room for the {} shortest spans and {} smallest large blocks",
                    trace.dropped_spans, trace.dropped_large_blocks));
  }

  TracePackets& packets_;
  const analysis::Job& job_;
  std::vector<const capture::Heap*> heaps_;
  const analysis::Process& process_;
  Track root_;
  uint64_t offset_;
  analysis::ProcessSpan span_;
};

}  // namespace

void write_perfetto(std::ostream& out, const analysis::Selection& selection,
                    std::optional<analysis::StackMetric>) {
  const analysis::Job& job = selection.job;
  TracePackets packets(out);
  const auto notes = packets.track(TracePackets::Track::none, "warnings");
  for (const std::string& warning : warnings(job)) packets.instant(notes, 0, warning);

  // Images and hosts can share a pid. The last has it, and the others get plain tracks so as to stay apart.
  std::set<int32_t> pids;
  for (auto each = selection.processes.rbegin(); each != selection.processes.rend(); ++each) {
    const analysis::Process& process = **each;
    const std::string label = process_label(job, process);
    const auto root = pids.insert(process.pid).second
                          ? packets.process_track(process.pid, label, process.command)
                          : packets.track(TracePackets::Track::none, label);
    ProcessTracks(packets, selection, process, root).write();
  }
}

}  // namespace memtally::report
