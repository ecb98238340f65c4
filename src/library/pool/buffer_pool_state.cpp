#include <fmt/format.h>

#include "memtally/buffer_pool.hpp"

namespace memtally {

std::string BufferPoolState::text() const {
  constexpr std::string_view kRow = "{:<15} {:>8} {:>8} {:>14}\n";
  std::string text = fmt::format(kRow, "", "objects", "blocks", "bytes");
  const std::pair<const char*, Usage> rows[] = {{"locked", locked},        {"unlocked dirty", dirty},
                                                {"unlocked clean", clean}, {"cached", cached},
                                                {"scratch", scratch},      {"total", total}};
  for (const auto& [label, usage] : rows)
    text += fmt::format(kRow, label, usage.objects, usage.blocks, usage.bytes);
  return text + fmt::format("shadow store: {} of {} bytes used, by {} objects\ndevice: {} of {} bytes free\n",
                            shadow_bytes, shadow_budget_bytes, shadow_objects, device_free_bytes,
                            device_total_bytes);
}

OutOfDeviceMemory::OutOfDeviceMemory(uint64_t requested_bytes, const BufferPoolState& state)
    : Error(ErrorCode::out_of_memory,
            fmt::format("the device has no room for {} bytes, even after eviction\n{}", requested_bytes,
                        state.text())),
      requested_bytes_(requested_bytes),
      state_(state) {}

}  // namespace memtally
