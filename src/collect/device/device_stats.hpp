// One device as one source sees it: its counters, its heap, and its work by stack and by operation.
#pragma once

#include <absl/container/btree_map.h>

#include <string_view>

#include "collect/device/device_refusals.hpp"
#include "collect/heap/named_heaps.hpp"
#include "memtally/device_statistics.hpp"
#include "wire/device_events.hpp"

namespace memtally::collect {

/// Who asked a device for something.
struct DeviceClient {
  base::StackId stack{};
  std::string_view operation;  ///< Empty for none. It must outlive the stats.
  int32_t tid = 0;
};

class DeviceStats {
 public:
  /// Host memory that the driver holds, which is no part of the device's total.
  struct HostShare {
    uint64_t count = 0;
    uint64_t bytes = 0;
    uint64_t failed_count = 0;
    base::PeakTracker total;
  };

  explicit DeviceStats(NamedHeap& heap) : heap_(heap) {}

  /// Counts an event. `count` is as for accounting::record_event. The caller also records allocations, frees
  /// and refusals.
  void add(const DeviceEvent& event, const DeviceClient& client, uint64_t count = 1);
  NamedHeap& heap() const { return heap_; }
  NamedHeap::Block record_alloc(const DeviceClient& client, uint64_t bytes);
  void record_refusal(const DeviceClient& client, uint64_t bytes, uint64_t time_ns);
  const DeviceRefusals& refusals() const { return refusals_; }
  void set_executed_op_count(uint64_t count) { figures_.counters.executed_op_count = count; }

  void hold_on_host(wire::DeviceMemory memory, uint64_t bytes);
  void refuse_on_host(wire::DeviceMemory memory) { ++share(memory).failed_count; }
  void release_on_host(wire::DeviceMemory memory, uint64_t bytes) { share(memory).total.subtract(bytes); }

  const DeviceCounters& counters() const { return figures_.counters; }
  uint64_t live_bytes() const { return figures_.held_bytes; }
  const HostShare& pinned() const { return pinned_; }
  const HostShare& borrowed() const { return borrowed_; }

  /// Fills in the stacks, kernels and operations.
  void fill(capture::Device& device) const;

 private:
  HostShare& share(wire::DeviceMemory memory) {
    return memory == wire::DeviceMemory::pinned ? pinned_ : borrowed_;
  }

  DeviceFigures figures_;
  NamedHeap& heap_;
  DeviceRefusals refusals_;
  absl::btree_map<base::StackId, capture::DeviceStack> rows_;
  absl::btree_map<std::string_view, capture::DeviceOperation> operations_;
  HostShare pinned_;
  HostShare borrowed_;
};

}  // namespace memtally::collect
