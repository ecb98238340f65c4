// The OpenCL kernels that convert between dense and CSR, one work item per row. REAL is float or double.
#pragma once

namespace memtally::pool {

constexpr const char* kSparseKernels = R"(
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

kernel void sparse_to_dense(uint rows, uint width, global const uint* offsets, global const uint* columns,
                            global const REAL* values, global REAL* dense) {
  const size_t row = get_global_id(0);
  if (row >= rows) return;
  dense += row * width;
  for (uint column = 0; column < width; ++column) dense[column] = 0;
  for (uint i = offsets[row]; i < offsets[row + 1]; ++i) dense[columns[i]] += values[i];
}

kernel void count_nonzeros(uint rows, uint width, global const REAL* dense, global uint* offsets) {
  const size_t row = get_global_id(0);
  if (row >= rows) return;
  uint count = 0;
  for (uint column = 0; column < width; ++column) count += dense[row * width + column] != 0;
  offsets[row + 1] = count;
}

// One work item, because a parallel scan needs device memory, and that is what the pool may be short of.
kernel void sum_offsets(uint rows, global uint* offsets) {
  if (get_global_id(0) != 0) return;
  offsets[0] = 0;
  for (size_t row = 0; row < rows; ++row) offsets[row + 1] += offsets[row];
}

kernel void dense_to_sparse(uint rows, uint width, global const uint* offsets, global uint* columns,
                            global REAL* values, global const REAL* dense) {
  const size_t row = get_global_id(0);
  if (row >= rows) return;
  uint next = offsets[row];
  for (uint column = 0; column < width; ++column) {
    const REAL value = dense[row * width + column];
    if (value == 0) continue;
    columns[next] = column;
    values[next++] = value;
  }
}
)";

}  // namespace memtally::pool
