// A device made of host memory, for testing a runtime without hardware.
#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/pool_device.hpp"

namespace memtally {

/// It places each block in the first gap of its address range that is large enough, so it fragments as a real
/// device does. New blocks hold garbage. Thread-safe. Only allocated blocks take host memory.
///
/// An unknown block, or a copy past a block's end, throws Error with `unknown_block`.
class MEMTALLY_ABI_CONTAINER SimulatedDevice : public PoolDevice {
 public:
  /// An empty device.
  explicit SimulatedDevice(uint64_t capacity_bytes, std::string name = "simulated");

  /// See PoolDevice.
  ///@{
  DeviceBlock allocate(uint64_t bytes) override;
  void free(DeviceBlock block, uint64_t bytes) noexcept override;
  void zero(DeviceBlock block, uint64_t bytes) override;
  void upload(DeviceBlock block, std::span<const std::byte> from) override;
  void download(DeviceBlock block, std::span<std::byte> to) override;
  uint64_t free_bytes() const override;
  uint64_t total_bytes() const override { return capacity_bytes_; }
  ///@}

  /// Refuses the next `count` allocations, however much room there is.
  void fail_allocations(uint64_t count);

 private:
  std::span<std::byte> contents(DeviceBlock block, uint64_t bytes);

  const uint64_t capacity_bytes_;
  mutable std::mutex mutex_;
  std::map<uint64_t, std::vector<std::byte>> blocks_;  // By address, from 1.
  uint64_t used_bytes_ = 0;
  uint64_t failures_due_ = 0;
};

}  // namespace memtally
