#include "capture/model/device_model.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace memtally::capture {

Heap heap_for_last_device(std::span<const Device> devices) {
  const Device& device = devices.back();
  const size_t ordinal = device.name.rfind("cuda:");
  if (device.api == "cuda" && ordinal != std::string::npos)
    return {device.name.substr(ordinal, device.name.find(')', ordinal) - ordinal), device.name};
  const auto index = std::ranges::count(devices, device.api, &Device::api) - 1;
  return {fmt::format("{}:{}", device.api.empty() ? "device" : device.api, index), device.name};
}

}  // namespace memtally::capture
