// The books of one device as one source sees it: the core's counters, and the same events by stack and by
// operation. The stacks' peaks and leaks always sum to the device's.
#pragma once

#include <absl/container/btree_map.h>

#include <string_view>

#include "capture/model/device_model.hpp"
#include "memtally/device_statistics.hpp"
#include "wire/device_events.hpp"

namespace memtally::collect {

/// Who asked a device for something.
struct DeviceClient {
  base::StackId stack{};
  std::string_view operation;  ///< Empty for none. It must outlive the ledger.
};

class DeviceStats {
 public:
  /// Host memory that the driver holds, which is no part of the device's total.
  struct HostShare {
    uint64_t count = 0;
    uint64_t bytes = 0;
    uint64_t live_bytes = 0;
    uint64_t peak_bytes = 0;
  };

  /// For a free, `client` is the one that allocated. `count` is as for library::tally.
  void add(const DeviceEvent& event, const DeviceClient& client, uint64_t count = 1);
  /// The details of a failed allocation that `add` has counted.
  void add_failure(base::StackId stack, uint64_t bytes, uint64_t time_ns);
  void set_executed_op_count(uint64_t count) { figures_.counters.executed_op_count = count; }

  void hold_on_host(wire::DeviceMemory memory, uint64_t bytes);
  void release_on_host(wire::DeviceMemory memory, uint64_t bytes) { share(memory).live_bytes -= bytes; }

  const DeviceCounters& counters() const { return figures_.counters; }
  uint64_t live_bytes() const { return figures_.held_bytes; }
  const HostShare& pinned() const { return pinned_; }
  const HostShare& borrowed() const { return borrowed_; }

  /// Fills in the stacks, kernels, operations and failures.
  void fill(capture::Device& device) const;

 private:
  struct Row {
    capture::DeviceStack totals;  ///< `leaked_bytes` is what is live now.
    uint64_t peak_number = 0;     ///< `totals.peak_bytes` holds for this peak. After it, nothing has changed.
  };

  Row& row_to_change(base::StackId stack);
  void take_back(base::StackId stack, uint64_t bytes);
  HostShare& share(wire::DeviceMemory memory) {
    return memory == wire::DeviceMemory::pinned ? pinned_ : borrowed_;
  }

  DeviceFigures figures_;
  uint64_t peak_number_ = 0;
  absl::btree_map<base::StackId, Row> rows_;
  absl::btree_map<base::StackId, capture::FailedRequest> failures_;
  absl::btree_map<std::string_view, capture::DeviceOperation> operations_;
  HostShare pinned_;
  HostShare borrowed_;
};

}  // namespace memtally::collect
