#include "capture/sqlite/format_1.hpp"

#include <span>

namespace memtally::capture {
namespace {

/// Format 1 keeps a device's memory in the device's own tables.
Heap read_device_heap(Database& database, const Process& process, size_t device) {
  const auto select = [&](const std::string& what) {
    Statement rows =
        database.prepare("SELECT " + what + " WHERE process = ? AND owner = ? ORDER BY position");
    rows.bind_all(process.id, device);
    return rows;
  };
  Heap heap = heap_for_last_device(std::span(process.devices).first(device + 1));
  heap.has_history = false;
  for (auto rows =
           select("stack, allocations, allocated_bytes, peak_bytes, leaked_bytes FROM raw_device_stack");
       rows.next();) {
    const auto next = [&] { return rows.take<uint64_t>(); };
    const StackTotals row{rows.take<StackId>(), {next(), next(), next(), next()}};
    if (row.totals != HeapTotals()) heap.totals += heap.stacks.emplace_back(row).totals;
  }
  for (auto rows = select("stack, count, bytes, time_ns, live_bytes FROM raw_device_failure"); rows.next();) {
    const auto next = [&] { return rows.take<uint64_t>(); };
    heap.failures.push_back({rows.take<StackId>(), next(), next(), next(), next()});
  }
  // It has one timeline for all devices together.
  if (process.devices.size() > 1) return heap;
  for (const TimelinePoint& point : process.timeline)
    heap.timeline.push_back({point.time_ns, point.device_bytes});
  return heap;
}

}  // namespace

void migrate_format_1(Database& database, Process& process) {
  for (size_t device = 0; device < process.devices.size(); ++device)
    process.named_heaps.push_back(read_device_heap(database, process, device));
  // It does not say when a peak of RSS was read, so that of a process which has ended is taken as final.
  process.peak_rss_is_final = process.peak_rss_bytes > 0 && process.ending != Ending::running &&
                              process.ending != Ending::left_running;
}

}  // namespace memtally::capture
