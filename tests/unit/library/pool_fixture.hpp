// A pool over a simulated device that logs its allocator's calls and can be made to fail.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "error_code.hpp"
#include "memtally/buffer_pool.hpp"
#include "memtally/simulated_device.hpp"

namespace memtally {

class WatchedDevice : public SimulatedDevice {
 public:
  using SimulatedDevice::SimulatedDevice;

  DeviceBlock allocate(uint64_t bytes) override {
    maybe_fail();
    const DeviceBlock block = SimulatedDevice::allocate(bytes);
    note(block == DeviceBlock::none ? '!' : '+', bytes);
    block_count_ += block != DeviceBlock::none;
    return block;
  }
  void free(DeviceBlock block, uint64_t bytes) noexcept override {
    note('-', bytes);
    --block_count_;
    SimulatedDevice::free(block, bytes);
  }
  void zero(DeviceBlock block, uint64_t bytes) override {
    maybe_fail();
    SimulatedDevice::zero(block, bytes);
  }
  void upload(DeviceBlock block, std::span<const std::byte> from) override {
    maybe_fail();
    SimulatedDevice::upload(block, from);
  }
  void download(DeviceBlock block, std::span<std::byte> to) override {
    maybe_fail();
    SimulatedDevice::download(block, to);
  }

  /// The calls since last asked, such as "!40 -80 +40": 40 bytes refused, 80 freed, 40 allocated.
  std::string calls() { return std::exchange(calls_, {}); }
  size_t block_count() const { return block_count_; }

  /// If positive, the call with this number from now throws.
  int calls_until_failure = 0;

 private:
  void note(char what, uint64_t bytes) {
    if (!calls_.empty()) calls_ += ' ';
    calls_ += what + std::to_string(bytes);
  }
  void maybe_fail() {
    if (calls_until_failure > 0 && --calls_until_failure == 0)
      throw Error(ErrorCode::device_failure, "as the test asked");
  }

  std::string calls_;
  size_t block_count_ = 0;
};

inline Matrix row_of(const std::vector<float>& values) {
  return {1, static_cast<uint32_t>(values.size()), values};
}

/// [0 2 0; 0 0 0; 3 0 4], whose blocks have 12, 16 and 12 bytes.
inline Matrix small_csr() {
  return {3, 3, std::vector<float>{2, 3, 4}, Matrix::Layout::csr, {0, 1, 1, 3}, {1, 0, 2}};
}

class PoolTest : public testing::Test {
 protected:
  /// Every reading of the clock takes 1 ns.
  void start(uint64_t capacity_bytes, BufferPoolOptions options = {}) {
    pool.reset();
    device = std::make_unique<WatchedDevice>(capacity_bytes);
    options.clock = Clock([this] { return ++now; });
    options.warn = [this](std::string_view text) { warnings.emplace_back(text); };
    pool = std::make_unique<BufferPool>(*device, options);
  }

  void use(PoolBuffer buffer, Access access = Access::read, std::string_view operation = {}) {
    const BufferLock lock(*pool, buffer, access, operation);
  }

  /// A clean, unlocked buffer on the device.
  PoolBuffer resident(uint64_t bytes) {
    const PoolBuffer buffer = pool->create("resident", row_of(std::vector<float>(bytes / 4, 1)));
    use(buffer);
    return buffer;
  }

  /// A buffer whose values were written on the device.
  PoolBuffer written(const std::vector<float>& values, Precision precision = Precision::f32) {
    const PoolBuffer buffer = pool->create("written", 1, values.size(), precision);
    device->upload(BufferLock(*pool, buffer, Access::write)->values, std::as_bytes(std::span(values)));
    return buffer;
  }

  /// Leaves blocks in the cache.
  void park(std::initializer_list<uint64_t> sizes) {
    std::vector<ScratchBlock> blocks;
    for (const uint64_t bytes : sizes) blocks.push_back(pool->allocate_scratch(bytes));
    for (const ScratchBlock& block : blocks) pool->free_scratch(block);
  }

  /// What the device's allocator sees of one request.
  std::string calls_for(uint64_t bytes) {
    device->calls();
    pool->allocate_scratch(bytes);
    return device->calls();
  }

  void evict_all() { EXPECT_THROW(pool->allocate_scratch(device->total_bytes() + 1), OutOfDeviceMemory); }

  DeviceCounters counters() { return device->statistics().counters(); }

  uint64_t now = 0;
  std::vector<std::string> warnings;
  std::unique_ptr<WatchedDevice> device;
  std::unique_ptr<BufferPool> pool;
};

}  // namespace memtally
