#include "memtally/pool_device.hpp"

#include "library/pool/transfer.hpp"

namespace memtally {

PoolDevice::PoolDevice(std::string name, std::string api)
    : name_(std::move(name)), statistics_(name_, std::move(api)) {}

PoolDevice::~PoolDevice() = default;

void PoolDevice::sparse_to_dense(const DeviceMatrix& sparse, const DeviceMatrix& dense) {
  pool::upload_matrix(*this, pool::download_matrix(*this, sparse).to_dense(), dense);
}

uint32_t PoolDevice::count_nonzeros(const DeviceMatrix& dense, DeviceBlock row_offsets) {
  const std::vector<uint32_t> offsets = pool::download_matrix(*this, dense).to_csr().row_index;
  upload(row_offsets, std::as_bytes(std::span(offsets)));
  return offsets.back();
}

void PoolDevice::dense_to_sparse(const DeviceMatrix& dense, const DeviceMatrix& sparse) {
  pool::upload_matrix(*this, pool::download_matrix(*this, dense).to_csr(), sparse);
}

}  // namespace memtally
