// Copies whole matrices between the host and blocks that exist already. It counts nothing.
#pragma once

#include <array>

#include "memtally/pool_device.hpp"

namespace memtally::pool {

/// One of the arrays of a DeviceMatrix.
struct Part {
  DeviceBlock DeviceMatrix::*block;
  uint64_t bytes;  ///< 0 if the matrix has no such array, or an empty one.
};

/// The values, the row offsets and the column indices.
std::array<Part, 3> parts_of(const DeviceMatrix& matrix);
uint64_t bytes_of(const DeviceMatrix& matrix);

/// `from` is dense or CSR, as `to` is. Its values are converted if they have another precision.
void upload_matrix(PoolDevice& device, const Matrix& from, const DeviceMatrix& to);
/// In the device's precision.
Matrix download_matrix(PoolDevice& device, const DeviceMatrix& from);

}  // namespace memtally::pool
