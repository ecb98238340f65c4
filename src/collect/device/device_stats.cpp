#include "collect/device/device_stats.hpp"

#include <algorithm>

#include "accounting/device_events.hpp"

namespace memtally::collect {

void DeviceStats::add(const DeviceEvent& event, const DeviceClient& client, uint64_t count) {
  accounting::record_event(figures_, event, count);

  capture::DeviceOperation unnamed;
  const auto operation = [&]() -> capture::DeviceOperation& {
    return client.operation.empty() ? unnamed : operations_[client.operation];
  };
  switch (event.kind) {
    case DeviceEvent::Kind::allocation:
      operation().allocated_bytes += event.bytes;
      break;
    case DeviceEvent::Kind::operation: {
      capture::DeviceOperation& share = operation();
      share.launches += count;
      share.kernel_time_ns += event.time_ns;
      rows_[client.stack].time_ns += event.time_ns;
      break;
    }
    case DeviceEvent::Kind::upload:
    case DeviceEvent::Kind::download:
    case DeviceEvent::Kind::device_copy: {
      capture::DeviceOperation& share = operation();
      share.transfers += count;
      share.transferred_bytes += event.bytes;
      share.transfer_time_ns += event.time_ns;
      capture::DeviceStack& totals = rows_[client.stack];
      totals.transfers += count;
      totals.transferred_bytes += event.bytes;
      totals.time_ns += event.time_ns;
      break;
    }
    case DeviceEvent::Kind::zero_fill:
    case DeviceEvent::Kind::map:
      rows_[client.stack].time_ns += event.time_ns;
      break;
    default:
      break;
  }
}

NamedHeap::Block DeviceStats::record_alloc(const DeviceClient& client, uint64_t bytes) {
  refusals_.record_grant(client.tid, client.stack, bytes);
  return heap_.record_alloc(client.stack, bytes, client.tid);
}

void DeviceStats::record_refusal(const DeviceClient& client, uint64_t bytes, uint64_t time_ns) {
  refusals_.record_refusal(client.tid, {client.stack, 1, bytes, time_ns, heap_.stats().live_bytes()});
}

void DeviceStats::hold_on_host(wire::DeviceMemory memory, uint64_t bytes) {
  HostShare& held = share(memory);
  ++held.count;
  held.bytes += bytes;
  held.total.add(bytes);
}

void DeviceStats::fill(capture::Device& device) const {
  for (const auto& [stack, row] : rows_) device.stacks.emplace_back(row).stack = stack;
  for (const auto& [name, timer] : figures_.operations)
    device.kernels.push_back({name, timer.count, timer.time_ns});
  std::stable_sort(device.kernels.begin(), device.kernels.end(),
                   [](const auto& a, const auto& b) { return a.time_ns > b.time_ns; });
  for (const auto& [name, share] : operations_) device.operations.emplace_back(share).name = name;
}

}  // namespace memtally::collect
