// What a BufferPool needs of a device. Derive from PoolDevice to put the pool over any API.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "memtally/abi.hpp"
#include "memtally/device_statistics.hpp"
#include "memtally/matrix.hpp"

namespace memtally {

/// A device's own handle or address for one allocation. An array of no bytes has `none`.
enum class DeviceBlock : uint64_t { none = 0 };

/// A matrix as it lies on the device: dense and row after row, or CSR with 32-bit indices.
struct DeviceMatrix {
  uint32_t rows = 0;                     ///< Its height.
  uint32_t columns = 0;                  ///< Its width.
  Precision precision = Precision::f32;  ///< Of the values on the device.
  bool is_sparse = false;                ///< Whether it is CSR.
  uint64_t value_count = 0;              ///< `rows * columns` if dense, else the number of entries.
  DeviceBlock values{};                  ///< The values.
  DeviceBlock row_offsets{};             ///< For CSR: `rows + 1` offsets into the other two.
  DeviceBlock column_indices{};          ///< For CSR: one per value.
};

/// Every call is complete when it returns, and comes after all work that was given to the device before it.
/// A failure other than a lack of room throws, usually Error with `device_failure`. The pool never passes
/// `none` or zero bytes to allocate, free, zero, upload or download, and makes one call at a time.
class MEMTALLY_ABI_STRING PoolDevice {
 public:
  /// The name and the API go to the statistics.
  PoolDevice(std::string name, std::string api);
  /// Every pool over the device must be gone by now.
  virtual ~PoolDevice();
  PoolDevice(const PoolDevice&) = delete;
  PoolDevice& operator=(const PoolDevice&) = delete;

  /// A block whose contents are unspecified, or `none` if there is no room.
  virtual DeviceBlock allocate(uint64_t bytes) = 0;
  /// Gives back a block that was allocated with this size.
  virtual void free(DeviceBlock block, uint64_t bytes) noexcept = 0;
  /// Zeroes the start of a block.
  virtual void zero(DeviceBlock block, uint64_t bytes) = 0;
  /// Copies to the start of a block.
  virtual void upload(DeviceBlock block, std::span<const std::byte> from) = 0;
  /// Copies from the start of a block. It must not need device memory.
  virtual void download(DeviceBlock block, std::span<std::byte> to) = 0;
  /// How much is not allocated. It need not be in one piece.
  virtual uint64_t free_bytes() const = 0;
  /// The capacity.
  virtual uint64_t total_bytes() const = 0;

  // The conversions. By default they go through the host; a device that can run kernels overrides them.

  /// Writes all of `dense.values`.
  virtual void sparse_to_dense(const DeviceMatrix& sparse, const DeviceMatrix& dense);
  /// Writes the row offsets that `dense` would have as CSR, and returns the last: the number of its entries.
  virtual uint32_t count_nonzeros(const DeviceMatrix& dense, DeviceBlock row_offsets);
  /// Writes the values and column indices of `sparse`, whose offsets count_nonzeros has written.
  virtual void dense_to_sparse(const DeviceMatrix& dense, const DeviceMatrix& sparse);

  /// The pool counts its work here. Add your own operations to it.
  DeviceStatistics& statistics() { return statistics_; }
  /// The name that it was given.
  const std::string& name() const { return name_; }

 private:
  std::string name_;
  DeviceStatistics statistics_;
};

}  // namespace memtally
