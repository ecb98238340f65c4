#include "accounting/device_events.hpp"

#include <algorithm>

namespace memtally::accounting {
namespace {

using DeviceEventKind = DeviceEvent::Kind;

/// Looks up before it builds a key, since nearly every name has been seen before.
template <class Map>
typename Map::mapped_type& entry_named(Map& map, std::string_view name) {
  const auto found = map.find(name);
  return found != map.end() ? found->second : map[std::string(name)];
}

/// What one event adds to a row of counters.
struct RowAmount {
  uint64_t count, time_ns, bytes;

  void add_to(uint64_t& counted, uint64_t& timed) const {
    counted += count;
    timed += time_ns;
  }
  void add_to(uint64_t& counted, uint64_t& timed, uint64_t& sized) const {
    add_to(counted, timed);
    sized += bytes;
  }
  void add_to(DeviceFigures::Timer& timer) const { add_to(timer.count, timer.time_ns); }
};

void record_eviction(DeviceCounters& c, const DeviceEvent& event, RowAmount whole) {
  const RowAmount copy{whole.count, event.copy_time_ns, whole.bytes};
  whole.add_to(c.evict_count, c.evict_time, c.evict_bytes);
  c.evict_copy_time += copy.time_ns;
  if (event.by_size) whole.add_to(c.evict_by_size_count, c.evict_by_size_time, c.evict_by_size_bytes);
  if (event.shadow) copy.add_to(c.device_to_shadow_count, c.device_to_shadow_time, c.device_to_shadow_bytes);
  if (event.converted) copy.add_to(c.float_to_double_count, c.float_to_double_time);
}

/// Returns the name of the event's phase, or nothing if it is not one.
std::string_view record_counters(DeviceFigures& figures, const DeviceEvent& event, RowAmount amount) {
  DeviceCounters& c = figures.counters;
  switch (event.kind) {
    case DeviceEventKind::library_init:
      c.library_init_time += amount.time_ns;
      [[fallthrough]];
    case DeviceEventKind::device_init:
      c.device_init_time += amount.time_ns;
      return {};
    case DeviceEventKind::operation:
      amount.add_to(c.executed_op_count, c.executed_op_time);
      if (!event.operation.empty()) amount.add_to(entry_named(figures.operations, event.operation));
      return {};
    case DeviceEventKind::allocation:
      amount.add_to(c.alloc_count, c.alloc_time, c.alloc_bytes);
      amount.add_to(c.alloc_success_count, c.alloc_success_time);
      figures.held_bytes += amount.bytes;
      c.peak_bytes = std::max(c.peak_bytes, figures.held_bytes);
      return "allocate";
    case DeviceEventKind::failed_allocation:
      amount.add_to(c.alloc_count, c.alloc_time);
      amount.add_to(c.alloc_failed_count, c.alloc_failed_time, c.alloc_failed_bytes);
      return "allocate";
    case DeviceEventKind::reuse:
      c.alloc_reuse_count += amount.count;
      c.alloc_reuse_bytes += amount.bytes;
      return "reuse";
    case DeviceEventKind::replace:
      c.alloc_replace_count += amount.count;
      return {};
    case DeviceEventKind::free:
      amount.add_to(c.free_count, c.free_time, c.free_bytes);
      // The block may be older than these statistics.
      figures.held_bytes -= std::min(figures.held_bytes, amount.bytes);
      return "free";
    case DeviceEventKind::zero_fill:
      amount.add_to(c.zero_fill_count, c.zero_fill_time, c.zero_fill_bytes);
      return "zero";
    case DeviceEventKind::upload:
      amount.add_to(c.to_device_count, c.to_device_time, c.to_device_bytes);
      if (event.shadow)
        amount.add_to(c.shadow_to_device_count, c.shadow_to_device_time, c.shadow_to_device_bytes);
      if (event.converted) amount.add_to(c.double_to_float_count, c.double_to_float_time);
      return "upload";
    case DeviceEventKind::download:
      amount.add_to(c.from_device_count, c.from_device_time, c.from_device_bytes);
      if (event.shadow) amount.add_to(c.shadow_to_host_count, c.shadow_to_host_time, c.shadow_to_host_bytes);
      if (event.converted) amount.add_to(c.float_to_double_count, c.float_to_double_time);
      return "download";
    case DeviceEventKind::device_copy:
      amount.add_to(c.device_copy_count, c.device_copy_time, c.device_copy_bytes);
      return "copy";
    case DeviceEventKind::map:
      amount.add_to(c.map_count, c.map_time, c.map_bytes);
      return "map";
    case DeviceEventKind::eviction:
      record_eviction(c, event, amount);
      return "evict";
    case DeviceEventKind::forced_cache_clear:
      c.forced_cache_clear_time += amount.time_ns;
      return {};
    case DeviceEventKind::forced_evict_all:
      c.forced_evict_all_time += amount.time_ns;
      return {};
    case DeviceEventKind::sparse_to_dense:
      amount.add_to(c.sparse_to_dense_count, c.sparse_to_dense_time);
      return "sparse_to_dense";
    case DeviceEventKind::dense_to_sparse:
      amount.add_to(c.dense_to_sparse_count, c.dense_to_sparse_time);
      return "dense_to_sparse";
    case DeviceEventKind::sparse_format:
      amount.add_to(c.sparse_format_count, c.sparse_format_time);
      return "sparse_format";
  }
  return {};
}

}  // namespace

std::string_view broken_rule(const DeviceEvent& event) {
  const bool evicts = event.kind == DeviceEventKind::eviction;
  const bool copies =
      evicts || event.kind == DeviceEventKind::upload || event.kind == DeviceEventKind::download;
  if (event.kind > DeviceEventKind::sparse_format) return "the event's kind is not one of DeviceEvent::Kind";
  if ((event.shadow || event.converted) && !copies)
    return "only an upload, a download or an eviction can be `shadow` or `converted`";
  if ((event.by_size || event.copy_time_ns != 0) && !evicts)
    return "only an eviction can be `by_size` or have a `copy_time_ns`";
  if (event.copy_time_ns > event.time_ns) return "`copy_time_ns` is a part of `time_ns` and cannot exceed it";
  return {};
}

void record_event(DeviceFigures& figures, const DeviceEvent& event, uint64_t count) {
  const std::string_view phase = record_counters(figures, event, {count, event.time_ns, event.bytes});
  if (!phase.empty() && !event.operation.empty())
    record_phase(figures, event.operation, phase, {count, event.time_ns});
}

void record_phase(DeviceFigures& figures, std::string_view operation, std::string_view phase,
                  DeviceFigures::Timer amount) {
  RowAmount{amount.count, amount.time_ns, 0}.add_to(
      entry_named(entry_named(figures.phases, operation), phase));
}

}  // namespace memtally::accounting
