#include "analysis/work/devices.hpp"

#include <algorithm>
#include <tuple>

namespace memtally::analysis {

std::string device_label(const capture::Device& device) {
  return device.name.find(device.api) == std::string::npos ? device.name + " (" + device.api + ")"
                                                           : device.name;
}

std::optional<uint64_t> device_counter(const capture::Device& device, std::string_view name) {
  for (const auto& [counter, value] : device.counters) {
    if (counter == name) return value;
  }
  return {};
}

bool is_unobserved(const Job& job, std::string_view name) {
  bool has_api = false;
  for (const capture::Process& process : job.processes) {
    for (const capture::Device& device : process.devices) {
      if (!name.starts_with(device.api + "/")) continue;
      if (device_counter(device, name.substr(device.api.size() + 1))) return false;
      has_api = true;
    }
  }
  // A program's own counter can have an API's name for its category.
  const auto is_own = [&](const capture::Counter& own) { return own.category + "/" + own.name == name; };
  return has_api && std::ranges::none_of(job.processes, [&](const capture::Process& process) {
           return std::ranges::any_of(process.counters, is_own);
         });
}

Unit device_counter_unit(std::string_view name) {
  return name.ends_with("_bytes") ? Unit::bytes : name.ends_with("_time") ? Unit::nanoseconds : Unit::count;
}

uint64_t device_peak_bytes(const capture::Device& device) {
  return device_counter(device, "peak_bytes").value_or(0);
}

uint64_t device_peak_bytes(const capture::Process& process) {
  uint64_t highest = 0;
  for (const auto& device : process.devices) highest = std::max(highest, device_peak_bytes(device));
  return highest;
}

std::vector<capture::StackValue> device_values(const capture::Device& device,
                                               uint64_t capture::DeviceStack::*field) {
  std::vector<capture::StackValue> values;
  for (const auto& row : device.stacks) {
    if (row.*field != 0) values.push_back({row.stack, row.*field});
  }
  return values;
}

std::optional<double> Traffic::bytes_per_second() const {
  if (time_ns == 0) return {};
  return static_cast<double>(bytes - std::min(bytes, untimed_bytes)) * 1e9 / static_cast<double>(time_ns);
}

std::vector<Traffic> traffic_of(const capture::Device& device) {
  std::vector<Traffic> all;
  const auto add = [&](std::string_view direction, const std::string& row, bool crosses_bus) {
    const auto value = [&](const char* suffix) { return device_counter(device, row + suffix).value_or(0); };
    if (value("_count") > 0)
      all.push_back({direction, value("_count"), value("_bytes"), value("_time"), crosses_bus,
                     value("_untimed_bytes")});
  };
  add("to the device", "to_device", true);
  add("from the device", "from_device", true);
  add("evicted", "evict", false);  // A clean victim is dropped without a copy.
  add("on the device", "device_copy", false);
  return all;
}

std::vector<capture::Kernel> kernels_by_time(const capture::Device& device) {
  auto kernels = device.kernels;
  std::ranges::sort(kernels, [](const auto& a, const auto& b) {
    return std::tie(b.time_ns, b.launches, a.name) < std::tie(a.time_ns, a.launches, b.name);
  });
  return kernels;
}

std::vector<capture::DeviceOperation> device_operations_by_time(const capture::Device& device) {
  auto operations = device.operations;
  std::ranges::stable_sort(operations, std::greater{},
                           [](const auto& each) { return each.kernel_time_ns + each.transfer_time_ns; });
  return operations;
}

bool has_device_work(const capture::Process& process) {
  return std::ranges::any_of(process.devices, [](const capture::Device& device) {
    return device_counter(device, "executed_op_count").has_value();
  });
}

bool lacks_device_work(const Selection& selection) {
  return std::ranges::any_of(selection.processes, [](const capture::Process* process) {
    return !process->devices.empty() && !has_device_work(*process);
  });
}

const capture::FailedRequest* largest_refusal(const capture::Heap& heap) {
  const capture::FailedRequest* largest = nullptr;
  for (const capture::FailedRequest& failure : heap.failures) {
    if (!failure.is_recovered && (largest == nullptr || failure.bytes > largest->bytes)) largest = &failure;
  }
  return largest;
}

uint64_t kernel_time_ns(const capture::Device& device) {
  uint64_t total = 0;
  for (const capture::Kernel& kernel : device.kernels) total += kernel.time_ns;
  return total > 0 ? total : device_counter(device, "executed_op_time").value_or(0);
}

uint64_t device_start_up_ns(const capture::Device& device) {
  // The first includes the second wherever both are known.
  return std::max(device_counter(device, "device_init_time").value_or(0),
                  device_counter(device, "library_init_time").value_or(0));
}

}  // namespace memtally::analysis
