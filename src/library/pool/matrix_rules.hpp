// What makes a Matrix sound, and its changes of precision.
#pragma once

#include "memtally/matrix.hpp"

namespace memtally::pool {

/// Throws Error unless the arrays have the layout's lengths and every index is in range.
void require_consistent(const Matrix& matrix);

/// Throws Error if a dense matrix of this shape would have more bytes than an array can.
void require_dense_size(uint32_t rows, uint32_t columns);

Matrix::Values zero_values(Precision precision, uint64_t count);
Matrix::Values in_precision(const Matrix::Values& values, Precision precision);
uint64_t count_of(const Matrix::Values& values);

constexpr uint64_t width_of(Precision precision) {
  return precision == Precision::f32 ? sizeof(float) : sizeof(double);
}

}  // namespace memtally::pool
