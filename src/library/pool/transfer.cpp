#include "library/pool/transfer.hpp"

#include "library/pool/matrix_rules.hpp"

namespace memtally::pool {

std::array<Part, 3> parts_of(const DeviceMatrix& matrix) {
  const uint64_t index_width = matrix.is_sparse ? sizeof(uint32_t) : 0;
  return {{{&DeviceMatrix::values, matrix.value_count * width_of(matrix.precision)},
           {&DeviceMatrix::row_offsets, (matrix.rows + uint64_t{1}) * index_width},
           {&DeviceMatrix::column_indices, matrix.value_count * index_width}}};
}

uint64_t bytes_of(const DeviceMatrix& matrix) {
  uint64_t bytes = 0;
  for (const Part& part : parts_of(matrix)) bytes += part.bytes;
  return bytes;
}

void upload_matrix(PoolDevice& device, const Matrix& from, const DeviceMatrix& to) {
  const auto put = [&device](DeviceBlock block, const auto& array) {
    if (!array.empty()) device.upload(block, std::as_bytes(std::span(array)));
  };
  const auto put_values = [&](const auto& values) { put(to.values, values); };
  if (from.precision() == to.precision)
    std::visit(put_values, from.values);
  else
    std::visit(put_values, in_precision(from.values, to.precision));
  put(to.row_offsets, from.row_index);
  put(to.column_indices, from.column_index);
}

Matrix download_matrix(PoolDevice& device, const DeviceMatrix& from) {
  Matrix to{from.rows, from.columns, zero_values(from.precision, from.value_count)};
  if (from.is_sparse) {
    to.layout = Matrix::Layout::csr;
    to.row_index.resize(from.rows + size_t{1});
    to.column_index.resize(from.value_count);
  }
  const auto get = [&device](DeviceBlock block, auto& array) {
    if (!array.empty()) device.download(block, std::as_writable_bytes(std::span(array)));
  };
  std::visit([&](auto& values) { get(from.values, values); }, to.values);
  get(from.row_offsets, to.row_index);
  get(from.column_indices, to.column_index);
  return to;
}

}  // namespace memtally::pool
