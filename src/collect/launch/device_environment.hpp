// The variables that make OpenCL's loader, CUDA's driver and NVTX call into the probe. They cost a program
// that uses none of these nothing.
#pragma once

#include "collect/launch/variables.hpp"

namespace memtally::collect {

struct DeviceOptions {
  bool opencl = true;
  bool cuda = true;
  bool nvtx = true;
  bool kernels = true;  ///< With copies and fills. Without them, only memory is recorded.
};

/// The variables to set for the program, given our own environment. Another tool's setting is never replaced.
/// `probe_path` is absolute.
Variables device_environment(const DeviceOptions& options, const std::string& probe_path,
                             std::vector<std::string>& warnings);

}  // namespace memtally::collect
