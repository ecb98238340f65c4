#include "collect/device/device_stats.hpp"

#include <algorithm>

#include "accounting/device_events.hpp"

namespace memtally::collect {

void DeviceStats::add(const DeviceEvent& event, const DeviceClient& client, uint64_t count) {
  const uint64_t peak_before = figures_.counters.peak_bytes;
  accounting::record_event(figures_, event, count);

  capture::DeviceOperation unnamed;
  const auto operation = [&]() -> capture::DeviceOperation& {
    return client.operation.empty() ? unnamed : operations_[client.operation];
  };
  switch (event.kind) {
    case DeviceEvent::Kind::allocation: {
      capture::DeviceStack& totals = row_to_change(client.stack).totals;
      totals.allocations += count;
      totals.allocated_bytes += event.bytes;
      totals.leaked_bytes += event.bytes;
      operation().allocated_bytes += event.bytes;
      if (figures_.counters.peak_bytes > peak_before) ++peak_number_;
      break;
    }
    case DeviceEvent::Kind::free:
      take_back(client.stack, event.bytes);
      break;
    case DeviceEvent::Kind::operation: {
      capture::DeviceOperation& share = operation();
      share.launches += count;
      share.kernel_time_ns += event.time_ns;
      rows_[client.stack].totals.time_ns += event.time_ns;
      break;
    }
    case DeviceEvent::Kind::upload:
    case DeviceEvent::Kind::download:
    case DeviceEvent::Kind::device_copy: {
      capture::DeviceOperation& share = operation();
      share.transfers += count;
      share.transferred_bytes += event.bytes;
      share.transfer_time_ns += event.time_ns;
      capture::DeviceStack& totals = rows_[client.stack].totals;
      totals.transfers += count;
      totals.transferred_bytes += event.bytes;
      totals.time_ns += event.time_ns;
      break;
    }
    case DeviceEvent::Kind::zero_fill:
    case DeviceEvent::Kind::map:
      rows_[client.stack].totals.time_ns += event.time_ns;
      break;
    default:
      break;
  }
}

void DeviceStats::add_failure(base::StackId stack, uint64_t bytes, uint64_t time_ns) {
  capture::FailedRequest& failure = failures_[stack];
  failure = {stack, failure.count + 1, bytes, time_ns, live_bytes()};
}

void DeviceStats::hold_on_host(wire::DeviceMemory memory, uint64_t bytes) {
  HostShare& held = share(memory);
  ++held.count;
  held.bytes += bytes;
  held.live_bytes += bytes;
  held.peak_bytes = std::max(held.peak_bytes, held.live_bytes);
}

DeviceStats::Row& DeviceStats::row_to_change(base::StackId stack) {
  Row& row = rows_[stack];
  if (row.peak_number != peak_number_) row.totals.peak_bytes = row.totals.leaked_bytes;
  row.peak_number = peak_number_;
  return row;
}

void DeviceStats::take_back(base::StackId stack, uint64_t bytes) {
  const auto take_from = [&](const std::pair<const base::StackId, Row>& entry) {
    const uint64_t taken = std::min(bytes, entry.second.totals.leaked_bytes);
    if (taken != 0) row_to_change(entry.first).totals.leaked_bytes -= taken;
    bytes -= taken;
  };
  if (const auto found = rows_.find(stack); found != rows_.end()) take_from(*found);
  // A runtime may free in other portions than it allocated. Then the newest stacks give up the rest.
  for (auto row = rows_.rbegin(); bytes != 0 && row != rows_.rend(); ++row) take_from(*row);
}

void DeviceStats::fill(capture::Device& device) const {
  for (const auto& [stack, row] : rows_) {
    capture::DeviceStack& totals = device.stacks.emplace_back(row.totals);
    totals.stack = stack;
    if (row.peak_number != peak_number_) totals.peak_bytes = totals.leaked_bytes;
  }
  for (const auto& [name, timer] : figures_.operations)
    device.kernels.push_back({name, timer.count, timer.time_ns});
  std::stable_sort(device.kernels.begin(), device.kernels.end(),
                   [](const auto& a, const auto& b) { return a.time_ns > b.time_ns; });
  for (const auto& [name, share] : operations_) device.operations.emplace_back(share).name = name;
  for (const auto& [stack, failure] : failures_) device.failures.push_back(failure);
}

}  // namespace memtally::collect
