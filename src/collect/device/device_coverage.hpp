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

  /// Adds gaps and warnings. Reads the process's `forked` and `executable`.
  void fill(capture::Process& process) const;

 private:
  struct Api {
    bool loaded = false;  ///< The library that should have started our adapter.
    bool started = false;
    bool finished = false;
    std::string failure;
  };

  std::string opencl_gap() const;
  std::string cuda_gap(const std::string& executable) const;

  DeviceOptions options_;
  Api opencl_;
  Api cuda_;
  bool has_cuda_runtime_ = false;
  mutable std::optional<bool> executable_has_cuda_code_;
  absl::btree_set<std::string> partial_;
};

}  // namespace memtally::collect
