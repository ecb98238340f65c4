// Where each field of a run and a process is stored. The schema, the writer and the reader all follow this
// one description, so they cannot disagree. Private to this folder.
//
// `columns` names the fields of a row, and `lists` the tables of the lists that it owns. Every such table is
// keyed by (process, owner, position): `owner` is the position of the row that owns the list.
//
// The host heap's `stacks` and `PeakRssSnapshot::stacks` are apart: they can have a million rows, of which
// few change at a time. Their tables are keyed by one integer for the process and the stack, which SQLite
// stores fastest. `Trace::spans` is apart too: see span_blocks.hpp.
//
// The names are the file format. A released one is changed or removed only with a migration, such as
// format_1.cpp. A column or a table that a later format adds bears that format's number, as in
// `c.since(2)("stop_reason", r.stop_reason)`. The reader skips it in an older file, which leaves the field at
// its default. That default must mean "not recorded": an empty optional, text or list, or false.
#pragma once

#include <concepts>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "capture/model/model.hpp"
#include "capture/sqlite/schema.hpp"

namespace memtally::capture::layout {

/// `T` is a `Type`: const for the writer, mutable for the reader.
template <class T, class Type>
concept Is = std::same_as<std::remove_const_t<T>, Type>;

/// The part of a host heap's StackTotals that every stack has.
struct StackCounts {
  StackId stack{};
  uint64_t allocations = 0;
  uint64_t allocated_bytes = 0;
  uint64_t peak_bytes = 0;
  uint64_t temporary = 0;
};

/// The rest of it, for the stacks that hold anything. It is stored apart, since it changes alone.
struct LiveStack {
  StackId stack{};
  uint64_t bytes = 0;
  uint64_t blocks = 0;
};

/// Some of `Trace::spans`, as a JSON array of [kind, id of the name, begin_ns, duration_ns, device, track,
/// bytes].
struct SpanBlock {
  std::string spans;
};

// A line for each group of fields reads better than one for each field.
// clang-format off

void columns(auto& c, Is<std::string> auto& text) { c("text", text); }

void columns(auto& c, Is<Run> auto& r) {
  c("memtally_version", r.memtally_version)("directory", r.directory)("host", r.host)("rank", r.rank);
  c("start_unix_ns", r.start_unix_ns)("duration_ns", r.duration_ns)("sample_bytes", r.sample_bytes);
  c("finished", r.finished)("lost_events", r.lost_events);
  c("peak_pss_bytes", r.peak_pss_bytes)("peak_pss_time_ns", r.peak_pss_time_ns);
  c("memory_limit_bytes", r.memory_limit_bytes)("picture_time_ns", r.snapshot_time_ns);
  c.since(2)("kernel_peak_rss_bytes", r.kernel_peak_rss_bytes)("peak_pss_bound_bytes", r.peak_pss_bound_bytes);
  c.since(2)("stop_reason", r.stop_reason)("look_directory", r.look_directory);
  c.since(3)("object_sample_bytes", r.object_sample_bytes);
}

void columns(auto& c, Is<CgroupMemory> auto& g) {
  c("time_ns", g.time_ns)("current_bytes", g.current_bytes)("oom_kills", g.oom_kills);
}

void columns(auto& c, Is<HeapTotals> auto& t) {
  c("allocations", t.allocations)("allocated_bytes", t.allocated_bytes)("peak_bytes", t.peak_bytes);
  c("leaked_bytes", t.leaked_bytes)("leaked_blocks", t.leaked_blocks)("temporary_blocks", t.temporary);
}

/// What the host's heap has in its process's row, and a named heap in a row of its own.
void heap_figures(auto& c, Is<Heap> auto& h) {
  columns(c, h.totals);
  c("peak_time_ns", h.peak_time_ns);
  c("time_window_ends", h.time_history.window_ends)("time_window_bytes", h.time_history.total_bytes);
  c("step_window_ends", h.step_history.window_ends)("step_window_bytes", h.step_history.total_bytes);
  c.since(2)("time_window_work_ns", h.time_history.work_ns);
  c.since(3)("checkpoint_ns", h.by_time.width)("time_floor_bytes", h.by_time.floor_bytes);
  c.since(3)("checkpoint_steps", h.by_step.width)("step_floor_bytes", h.by_step.floor_bytes);
  c.since(3)("time_later_high_bytes", h.by_time.later_high_bytes);
  c.since(3)("step_later_high_bytes", h.by_step.later_high_bytes);
}

void columns(auto& c, Is<Heap> auto& h) {
  c("name", h.name)("device", h.device)("parent", h.parent)("is_subset", h.is_subset)("is_sampled", h.is_sampled);
  heap_figures(c, h);
}

void columns(auto& c, Is<HeapPoint> auto& p) { c("time_ns", p.time_ns)("live_bytes", p.live_bytes); }

void columns(auto& c, Is<Process> auto& p) {
  c("parent", p.parent)("pid", p.pid)("parent_pid", p.parent_pid)("executable", p.executable);
  c("forked", p.forked)("allocator", p.allocator)("not_recorded", p.not_recorded);
  c("start_ns", p.start_ns)("end_ns", p.end_ns)("ending", p.ending)("exit_status", p.exit_status);
  c("signal", p.signal)("oom_killed", p.oom_killed)("lost_events", p.lost_events);
  heap_figures(c, p.host);
  c("peak_rss_bytes", p.peak_rss_bytes)("step_count", p.step_count);
  c("buffers_created", p.buffers.created)("buffer_anomalies", p.buffers.anomalies);
  c("dropped_spans", p.trace.dropped_spans)("dropped_large_blocks", p.trace.dropped_large_blocks);
  c.since(2)("peak_rss_is_final", p.peak_rss_is_final)("folded_below_bytes", p.folded_below_bytes);
  c.since(2)("is_summarised", p.is_summarised)("large_collections", p.large_collections);
  c.since(2)("look_pauses", p.looks.pauses)("look_pause_ns", p.looks.pause_ns);
  c.since(2)("failed_look_requests", p.looks.failed_requests)("look_failure", p.looks.failure);
  c.since(3)("lost_device_events", p.lost_device_events);
  c.since(2)("is_looking", p.looks.is_under_way);
  c.since(3)("attached", p.attached);
  c.since(3)("name", p.name)("rank", p.rank);
}

void columns(auto& c, Is<Look> auto& k) {
  c("time_ns", k.time_ns)("live_bytes", k.live_bytes)("is_requested", k.is_requested)("pause_ns", k.pause_ns);
  c("analysis_ns", k.analysis_ns)("analysis_bytes", k.analysis_bytes);
  c("partial_reason", k.partial_reason)("unreached_bytes", k.unreached_bytes);
}

void columns(auto& c, Is<Holder> auto& h) {
  c("parent", h.parent)("kind", h.kind)("scope", h.scope)("name", h.name)("type", h.type);
  c("is_users", h.is_users)("is_possible", h.is_possible)("objects", h.objects);
  c("bytes", h.bytes)("blocks", h.blocks)("also_reached_from", h.also_reached_from);
}

void columns(auto& c, Is<HolderSite> auto& s) { c("holder", s.holder)("stack", s.stack)("bytes", s.bytes); }

void columns(auto& c, Is<FailedRequest> auto& f) {
  c("stack", f.stack)("count", f.count)("bytes", f.bytes)("time_ns", f.time_ns)("live_bytes", f.live_bytes);
  c.since(3)("is_recovered", f.is_recovered);
}

void columns(auto& c, Is<TimelinePoint> auto& t) {
  c("time_ns", t.time_ns)("live_bytes", t.live_bytes)("rss_bytes", t.rss_bytes)("vm_bytes", t.vm_bytes);
  c("device_bytes", t.device_bytes);
}

void columns(auto& c, Is<RssSnapshot> auto& p) {
  c("time_ns", p.time_ns)("swap_bytes", p.swap_bytes);
  for (size_t part = 0; part < p.parts.size(); ++part) c(kRssPartNames[part], p.parts[part]);
}

void columns(auto& c, Is<PeakRssSnapshot> auto& p) {
  columns(c, p.snapshot);
  c("coarse", p.coarse);
}

void columns(auto& c, Is<ResidentFile> auto& f) {
  c("path", f.path)("part", f.part)("mapped_bytes", f.mapped_bytes)("resident_bytes", f.resident_bytes);
}

void columns(auto& c, Is<StackTotals> auto& s) {
  c("stack", s.stack);
  columns(c, s.totals);
}

void columns(auto& c, Is<StackCounts> auto& s) {
  c("stack", s.stack)("allocations", s.allocations)("allocated_bytes", s.allocated_bytes);
  c("peak_bytes", s.peak_bytes)("temporary_blocks", s.temporary);
}

void columns(auto& c, Is<LiveStack> auto& s) { c("stack", s.stack)("bytes", s.bytes)("blocks", s.blocks); }

void columns(auto& c, Is<ResidentStack> auto& s) {
  c("stack", s.stack)("requested_bytes", s.requested_bytes)("resident_bytes", s.resident_bytes);
}

void columns(auto& c, Is<History::Series> auto& s) {
  c("stack", s.stack)("bytes", s.bytes);
  c.since(2)("kind", s.kind);
}

void columns(auto& c, Is<Checkpoint> auto& k) {
  c("at", k.position)("live_bytes", k.live_bytes)("high_bytes", k.high_bytes)("allocations", k.allocations);
  c("allocated_bytes", k.allocated_bytes)("stacks", k.stack_ids)("changes", k.changes);
}
void columns(auto& c, Is<SourceFile> auto& f) { c("path", f.path)("fingerprint", f.fingerprint); }
void columns(auto& c, Is<LimitMet> auto& m) {
  c("kind", m.kind)("allowed", m.allowed)("used", m.used)("stack", m.stack)("used_by_stack", m.used_by_stack);
}

void columns(auto& c, Is<StepMark> auto& s) { c("number", s.number)("time_ns", s.time_ns); }

void columns(auto& c, Is<Operation> auto& o) {
  c("name", o.name)("category", o.category)("is_phase", o.is_phase)("calls", o.calls);
  c("time_ns", o.time_ns)("self_time_ns", o.self_time_ns);
  c("min_time_ns", o.min_time_ns)("max_time_ns", o.max_time_ns);
  c("allocations", o.allocations)("allocated_bytes", o.allocated_bytes);
}

void columns(auto& c, Is<StackValue> auto& s) { c("stack", s.stack)("value", s.value); }

void columns(auto& c, Is<BufferGroup> auto& b) {
  c("bytes", b.bytes)("count", b.count)("name", b.name)("dtype", b.dtype)("shape", b.shape);
  c("operation", b.operation)("pool", b.pool)("device", b.device)("is_view", b.is_view)("stack", b.stack);
}

void columns(auto& c, Is<Pool> auto& p) {
  c("name", p.name)("device", p.device)("reserved_bytes", p.reserved_bytes);
  c("peak_used_bytes", p.peak_used_bytes)("stack", p.stack);
}

void columns(auto& c, Is<RoleBytes> auto& b) {
  for (size_t role = 0; role < b.size(); ++role) c(kRoleNames[role], b[role]);
}

void columns(auto& c, Is<TensorRoles> auto& r) {
  c("device", r.device)("step_number", r.step_number)("step_peak_bytes", r.step_peak_bytes);
  c("is_step_cut", r.is_step_cut)("has_later_passes", r.has_later_passes);
  columns(c, r.peak_bytes);
}

void columns(auto& c, Is<RoleMoment> auto& m) {
  c("kind", m.kind);
  columns(c, m.bytes);
}

void columns(auto& c, Is<ModuleRoles> auto& m) {
  c("model", m.model)("name", m.name)("type", m.type);
  columns(c, m.peak_bytes);
}

void columns(auto& c, Is<StepTensor> auto& t) {
  c("bytes", t.bytes)("first_moment", t.first_moment)("last_moment", t.last_moment)("role", t.role)("part", t.part);
  c("module", t.module)("operation", t.operation)("dtype", t.dtype)("shape", t.shape)("stack", t.stack);
}

void columns(auto& c, Is<GpuParts> auto& p) {
  c("tensors", p.tensors)("rounding", p.rounding)("waiting", p.waiting)("cache", p.cache);
  c("private_cache", p.private_cache)("other_blocks", p.other_blocks);
}

void columns(auto& c, Is<GpuMemory> auto& g) {
  c("device", g.device)("detail", g.detail)("time_ns", g.time_ns)("rest_bytes", g.rest_bytes);
  c("is_rest_estimated", g.is_rest_estimated)("capacity_bytes", g.capacity_bytes)("prior_events", g.prior_events);
  columns(c, g.parts);
}

void columns(auto& c, Is<GpuExhaustion> auto& e) {
  c("count", e.count)("time_ns", e.time_ns)("bytes", e.bytes)("stack", e.stack)("operation", e.operation);
  c("device_free_bytes", e.device_free_bytes)("largest_free_block", e.largest_free_block);
  c("other_processes_bytes", e.other_processes_bytes)("is_expandable", e.is_expandable);
  columns(c, e.parts);
}

void columns(auto& c, Is<CacheEvent> auto& e) {
  c("kind", e.action)("address", e.address)("bytes", e.bytes)("requested_bytes", e.requested_bytes);
  c("stream", e.stream)("graph_pool", e.graph_pool)("user_pool", e.user_pool)("time_ns", e.time_ns);
  c("stack", e.stack)("type", e.type);
}

void columns(auto& c, Is<Counter> auto& n) {
  c("category", n.category)("name", n.name)("description", n.description)("units", n.units);
  c("core", n.core)("is_delta", n.is_delta)("value", n.value);
}

void columns(auto& c, Is<Counter::Sample> auto& s) { c("time_ns", s.time_ns)("value", s.value); }

void columns(auto& c, Is<Device> auto& d) {
  c("name", d.name)("api", d.api);
  c.since(3)("uuid", d.uuid);
}

void columns(auto& c, Is<std::pair<std::string, uint64_t>> auto& n) { c("name", n.first)("value", n.second); }

void columns(auto& c, Is<DeviceStack> auto& s) {
  c("stack", s.stack)("time_ns", s.time_ns)("transfers", s.transfers)("transferred_bytes", s.transferred_bytes);
}

void columns(auto& c, Is<Kernel> auto& k) { c("name", k.name)("launches", k.launches)("time_ns", k.time_ns); }

void columns(auto& c, Is<DeviceOperation> auto& o) {
  c("name", o.name)("launches", o.launches)("kernel_time_ns", o.kernel_time_ns)("transfers", o.transfers);
  c("transferred_bytes", o.transferred_bytes)("transfer_time_ns", o.transfer_time_ns);
  c("allocated_bytes", o.allocated_bytes);
}

void columns(auto& c, Is<DeviceGap> auto& g) { c("api", g.api)("reason", g.reason); }

void columns(auto& c, Is<SpanBlock> auto& b) { c("spans", b.spans); }

void columns(auto& c, Is<LargeBlock> auto& b) {
  c("stack", b.stack)("bytes", b.bytes)("allocated_ns", b.allocated_ns)("freed_ns", b.freed_ns);
}

void lists(auto& /*l*/, auto& /*row that owns none*/) {}

void lists(auto& l, Is<Run> auto& r) {
  l("raw_run_argument", r.command)("raw_run_warning", r.warnings);
  l.since(2)("raw_cgroup", r.cgroup)("raw_installed_path", r.installed_paths);
  l.since(3)("raw_source", r.sources);
}

void lists(auto& l, Is<CgroupMemory> auto& g) { l("raw_cgroup_stat", g.stat); }

void lists(auto& l, Is<Process> auto& p) {
  l("raw_argument", p.command)("raw_warning", p.warnings)("raw_failure", p.host.failures);
  l("raw_timeline", p.timeline)("raw_peak_picture", p.peak_snapshot)("raw_picture", p.snapshots);
  l("raw_time_series", p.host.time_history.series)("raw_step_series", p.host.step_history.series);
  l.since(3)("raw_time_checkpoint", p.host.by_time.points)("raw_step_checkpoint", p.host.by_step.points);
  l("raw_step", p.steps)("raw_operation", p.operations)("raw_operation_time", p.operation_time);
  l("raw_peak_buffer", p.buffers.at_peak)("raw_end_buffer", p.buffers.at_end)("raw_pool", p.buffers.pools);
  l("raw_counter", p.counters)("raw_device", p.devices)("raw_device_gap", p.device_gaps);
  l("raw_large_block", p.trace.large_blocks);
  l.since(2)("raw_heap_gap", p.heap_gaps)("raw_heap", p.named_heaps)("raw_limit_met", p.limit_met);
  l.since(2)("raw_copied", p.copied)("raw_collected", p.collected)("raw_pinned", p.buffers.pinned);
  l.since(2)("raw_look", p.looks.kept);
  l.since(3)("raw_roles", p.roles)("raw_gpu", p.gpus);
}

void lists(auto& l, Is<TensorRoles> auto& r) {
  l("raw_role_moment", r.moments)("raw_role_module", r.modules)("raw_step_tensor", r.step);
}

void lists(auto& l, Is<GpuMemory> auto& g) {
  l("raw_gpu_exhaustion", g.exhaustion)("raw_gpu_exhaustion_stack", g.live_at_exhaustion)("raw_cache_event", g.events);
}

void lists(auto& l, Is<Look> auto& k) { l("raw_holder", k.holders)("raw_holder_site", k.sites); }

void lists(auto& l, Is<Heap> auto& h) {
  l("raw_heap_stack", h.stacks)("raw_heap_failure", h.failures)("raw_heap_timeline", h.timeline);
  l("raw_heap_time_series", h.time_history.series)("raw_heap_step_series", h.step_history.series);
  l.since(3)("raw_heap_time_checkpoint", h.by_time.points)("raw_heap_step_checkpoint", h.by_step.points);
}

void lists(auto& l, Is<PeakRssSnapshot> auto& p) {
  l("raw_resident_file", p.files);
  l.since(2)("raw_kept", p.kept);
}

void lists(auto& l, Is<Counter> auto& n) { l("raw_counter_sample", n.samples); }

void lists(auto& l, Is<Device> auto& d) {
  l("raw_device_counter", d.counters)("raw_device_stack", d.stacks)("raw_kernel", d.kernels);
  l("raw_device_operation", d.operations);
}

// clang-format on

constexpr std::string_view kSpanTable = "raw_span_block";
constexpr std::string_view kStackTotalTable = "raw_stack_total";
constexpr std::string_view kLiveStackTable = "raw_live_stack";
constexpr std::string_view kResidentStackTable = "raw_resident_stack";

constexpr int64_t key_of(ProcessId process, StackId stack) {
  return static_cast<int64_t>(static_cast<uint64_t>(process) << 32 | index_of(stack));
}

/// Lets a visitor's calls be chained, as above, and keeps from it what a file of `format` does not have.
template <class Visit>
struct Chained {
  Visit& visit;
  int format;
  int added_in = 1;

  /// The rest of the chain was added by that format.
  Chained since(int version) const { return {visit, format, version}; }

  const Chained& operator()(std::string_view name, auto& field) const {
    if (added_in <= format) visit(name, field);
    return *this;
  }
};

/// Calls `visit(name, field)` for each column that a row has in a file of `format`.
template <class Visit>
void for_each_column(auto& row, Visit visit, int format = kFormatVersion) {
  Chained<Visit> chained{visit, format};
  columns(chained, row);
}

/// Calls `visit(table, list)` for each list that a row owns in a file of `format`: a vector or an optional.
template <class Visit>
void for_each_list(auto& row, Visit visit, int format = kFormatVersion) {
  Chained<Visit> chained{visit, format};
  lists(chained, row);
}

/// The rows of a list.
auto rows_of(auto& list) {
  if constexpr (requires { list.has_value(); }) {
    return std::span(list ? &*list : nullptr, list ? 1 : 0);
  } else {
    return std::span(list);
  }
}

template <class Row>
std::vector<std::string_view> column_names(int format = kFormatVersion) {
  std::vector<std::string_view> names;
  const Row row{};
  for_each_column(
      row, [&](std::string_view name, const auto&) { names.push_back(name); }, format);
  return names;
}

}  // namespace memtally::capture::layout
