// What a device's counters and lists say.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "analysis/stack_metric.hpp"

namespace memtally::analysis {

/// Its name, with its API if the name does not show that.
std::string device_label(const capture::Device& device);

/// Nothing if its source cannot observe it.
std::optional<uint64_t> device_counter(const capture::Device& device, std::string_view name);

/// Whether the job has devices of an API, and none of them could observe the counter. `name` is
/// "API/COUNTER".
bool is_unobserved(const Job& job, std::string_view name);

Unit device_counter_unit(std::string_view name);

/// Zero if its source cannot observe it.
uint64_t device_peak_bytes(const capture::Device& device);
/// The highest peak of any of its devices.
uint64_t device_peak_bytes(const capture::Process& process);

/// The stacks whose `field` is not zero.
std::vector<capture::StackValue> device_values(const capture::Device& device,
                                               uint64_t capture::DeviceStack::*field);

struct Traffic {
  std::string_view direction;  ///< "to the device", "from the device", "evicted", "on the device".
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t time_ns = 0;
  bool crosses_bus = true;
  uint64_t untimed_bytes = 0;  ///< Part of `bytes`.

  /// Of the copies that were timed. Nothing if none was.
  std::optional<double> bytes_per_second() const;
};

/// The directions in which anything was copied.
std::vector<Traffic> traffic_of(const capture::Device& device);

/// Costliest first.
std::vector<capture::Kernel> kernels_by_time(const capture::Device& device);
std::vector<capture::DeviceOperation> device_operations_by_time(const capture::Device& device);

/// False if it has no device, or only its devices' memory was recorded.
bool has_device_work(const capture::Process& process);

/// Whether any of the processes used a device whose kernels and copies were not recorded.
bool lacks_device_work(const Selection& selection);

/// The largest request that a device's heap refused and that was not recovered, or null.
const capture::FailedRequest* largest_refusal(const capture::Heap& heap);

/// The sum of the kernels' times, although they can overlap.
uint64_t kernel_time_ns(const capture::Device& device);
uint64_t device_start_up_ns(const capture::Device& device);

}  // namespace memtally::analysis
