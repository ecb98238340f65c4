// Which device APIs a process used without being recorded, and why: a report must never show those as zero.
#pragma once

#include <absl/container/btree_set.h>

#include <optional>
#include <string>
#include <string_view>

#include "capture/model/model.hpp"
#include "collect/launch/device_environment.hpp"
#include "wire/device_events.hpp"

namespace memtally::collect {

class DeviceCoverage {
 public:
  explicit DeviceCoverage(DeviceOptions options) : options_(options) {}

  void on_state(const wire::DeviceApiState& state);
  void notice_library(std::string_view path);

  /// Whether CUDA's driver may still hold records.
  bool cuda_is_unfinished() const { return !cuda_.finished; }

  /// False if the user asked for memory alone.
  bool records_work(wire::DeviceApi api) const { return state_of(api).records_work; }
  /// Whether the recording of an API ended before the process did.
  bool has_stopped(wire::DeviceApi api) const { return state_of(api).stopped; }

  /// Adds gaps, warnings and lost events. Reads the process's `forked` and `executable`.
  void fill(capture::Process& process) const;

 private:
  struct Api {
    bool loaded = false;  ///< The library that should have started our adapter.
    bool started = false;
    bool finished = false;
    bool records_work = true;
    bool stopped = false;
    bool work_stopped = false;
    std::string failure;
  };

  const Api& state_of(wire::DeviceApi api) const { return api == wire::DeviceApi::opencl ? opencl_ : cuda_; }

  std::string opencl_gap() const;
  std::string cuda_gap(const std::string& executable) const;

  DeviceOptions options_;
  Api opencl_;
  Api cuda_;
  bool has_cuda_runtime_ = false;
  bool has_nvidia_opencl_ = false;
  mutable std::optional<bool> executable_has_cuda_code_;
  absl::btree_set<std::string> partial_;
};

}  // namespace memtally::collect
