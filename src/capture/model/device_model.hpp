// Devices: their counters, transfers and kernels. A device's memory is one of the process's heaps.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "capture/model/heap_model.hpp"

namespace memtally::capture {

/// For a kernel, the stack ends in a marker that names it.
struct DeviceStack {
  StackId stack{};
  uint64_t time_ns = 0;  ///< On the device: kernels, copies and fills.
  uint64_t transfers = 0;
  uint64_t transferred_bytes = 0;
};

struct Kernel {
  std::string name;  ///< Demangled.
  uint64_t launches = 0;
  uint64_t time_ns = 0;
};

/// What the device did for one of the host's operations.
struct DeviceOperation {
  std::string name;
  uint64_t launches = 0;
  uint64_t kernel_time_ns = 0;
  uint64_t transfers = 0;
  uint64_t transferred_bytes = 0;
  uint64_t transfer_time_ns = 0;
  uint64_t allocated_bytes = 0;
};

struct Device {
  std::string name;
  std::string api;  ///< "opencl", "cuda", or what a runtime calls its own.
  /// By the names of docs/library/device-statistics.md, among them `peak_bytes` and `leaked_bytes`. One that
  /// its source cannot observe is absent. docs/guides/devices.md has the few that only a recorded API gives:
  /// `untimed_count` (commands that are counted but add no time), `borrowed_*`, `pinned_*`,
  /// `pool_peak_bytes`, `alloc_recovered_count` and `kernel_busy_time`.
  std::vector<std::pair<std::string, uint64_t>> counters;
  std::vector<DeviceStack> stacks;
  std::vector<Kernel> kernels;
  std::vector<DeviceOperation> operations;
  /// As NVML and nvidia-smi write it: "GPU-" or "MIG-", then 32 hexadecimal digits in five groups. Unlike the
  /// ordinal, it is the same in every process. Empty if the device is not CUDA's, or the driver did not say.
  std::string uuid;
};

/// An empty heap for the last of `devices`. It is named "cuda:1" by the driver's ordinal if the device's name
/// shows one, and otherwise "opencl:0" by its place among the devices of its API.
Heap heap_for_last_device(std::span<const Device> devices);

/// An API that the process used and that was not recorded.
struct DeviceGap {
  std::string api;
  std::string reason;
};

}  // namespace memtally::capture
