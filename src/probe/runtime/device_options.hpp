// What the user has asked of the adapters for devices.
#pragma once

#include <cstdlib>
#include <string_view>

#include "wire/device_events.hpp"

namespace memtally::probe {

/// Whether kernels, copies and fills are to be recorded as well as memory. Ask when a driver starts the
/// adapter.
inline bool wants_device_work() {
  const char* const setting = std::getenv(wire::kNoKernelsVariable);
  return !setting || std::string_view(setting) != "1";
}

}  // namespace memtally::probe
