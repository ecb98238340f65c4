// Why PyTorch could not get memory on a GPU.
#pragma once

#include <array>
#include <string_view>

#include "capture/model/gpu_model.hpp"

namespace memtally::analysis {

enum class Shortfall : uint8_t {
  unknown,  ///< The allocator did not say what the device had free.
  request,
  limit,
  fragmented,
  private_pools,
  streams,
  other_libraries,
  other_processes,
  full,
};
/// As JSON has them.
constexpr std::array<std::string_view, 9> kShortfallNames = {"unknown",         "request",         "limit",
                                                             "fragmented",      "private-pools",   "streams",
                                                             "other-libraries", "other-processes", "full"};

Shortfall shortfall_of(const capture::GpuMemory& gpu, const capture::GpuExhaustion& failure);

}  // namespace memtally::analysis
