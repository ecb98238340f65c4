#include "memtally/simulated_device.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "memtally/error.hpp"

namespace memtally {

SimulatedDevice::SimulatedDevice(uint64_t capacity_bytes, std::string name)
    : PoolDevice(std::move(name), "simulated"), capacity_bytes_(capacity_bytes) {}

DeviceBlock SimulatedDevice::allocate(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (failures_due_) {
    --failures_due_;
    return DeviceBlock::none;
  }
  uint64_t gap = 1;
  for (const auto& [address, block] : blocks_) {
    if (address - gap >= bytes) break;
    gap = address + block.size();
  }
  if (bytes == 0 || bytes > capacity_bytes_ - (gap - 1)) return DeviceBlock::none;
  blocks_.emplace(gap, std::vector(bytes, std::byte{0xA5}));
  used_bytes_ += bytes;
  return DeviceBlock{gap};
}

void SimulatedDevice::free(DeviceBlock block, uint64_t) noexcept {
  const std::lock_guard lock(mutex_);
  if (const auto freed = blocks_.extract(static_cast<uint64_t>(block))) used_bytes_ -= freed.mapped().size();
}

std::span<std::byte> SimulatedDevice::contents(DeviceBlock block, uint64_t bytes) {
  const auto address = static_cast<uint64_t>(block);
  const auto found = blocks_.find(address);
  if (found == blocks_.end() || found->second.size() < bytes)
    throw Error(ErrorCode::unknown_block, fmt::format("there is no block of {} bytes at {}", bytes, address));
  return std::span(found->second).first(bytes);
}

void SimulatedDevice::zero(DeviceBlock block, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  std::fill_n(contents(block, bytes).begin(), bytes, std::byte{0});
}

void SimulatedDevice::upload(DeviceBlock block, std::span<const std::byte> from) {
  const std::lock_guard lock(mutex_);
  std::copy(from.begin(), from.end(), contents(block, from.size()).begin());
}

void SimulatedDevice::download(DeviceBlock block, std::span<std::byte> to) {
  const std::lock_guard lock(mutex_);
  std::copy_n(contents(block, to.size()).begin(), to.size(), to.begin());
}

uint64_t SimulatedDevice::free_bytes() const {
  const std::lock_guard lock(mutex_);
  return capacity_bytes_ - used_bytes_;
}

void SimulatedDevice::fail_allocations(uint64_t count) {
  const std::lock_guard lock(mutex_);
  failures_due_ = count;
}

}  // namespace memtally
