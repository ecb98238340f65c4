// The same operations as DeviceRuntime, in plain loops and 64 bits, to check it against.
#pragma once

#include <string_view>

#include "network.hpp"

struct HostRuntime {
  struct Tensor {
    size_t rows, columns;
    Doubles values;
    double at(size_t i, size_t j, bool transposed) const {
      return values[transposed ? j * columns + i : i * columns + j];
    }
  };

  Tensor input(std::string_view, const Matrix& matrix) {
    return {matrix.rows, matrix.columns, std::get<Doubles>(matrix.to_dense().values)};
  }
  Doubles read(const Tensor& tensor) { return tensor.values; }

  Tensor multiply(std::string_view, const Tensor& a, const Tensor& b, Transpose transpose = {}) {
    const bool flip_a = transpose == Transpose::first, flip_b = transpose == Transpose::second;
    Tensor c{flip_a ? a.columns : a.rows, flip_b ? b.rows : b.columns};
    c.values.resize(c.rows * c.columns);
    for (size_t i = 0; i < c.rows; ++i)
      for (size_t k = 0; k < (flip_a ? a.rows : a.columns); ++k)
        if (const double left = a.at(i, k, flip_a); left != 0)
          for (size_t j = 0; j < c.columns; ++j) c.values[i * c.columns + j] += left * b.at(k, j, flip_b);
    return c;
  }
  void add(Tensor& y, double factor, const Tensor& x) {
    for (size_t i = 0; i < y.values.size(); ++i) y.values[i] += factor * x.values[i];
  }
  void relu(Tensor& y) { relu_backward(y, y); }
  void relu_backward(Tensor& error, const Tensor& output) {
    for (size_t i = 0; i < error.values.size(); ++i)
      if (output.values[i] <= 0) error.values[i] = 0;
  }
  void to_sparse(Tensor&) {}
  void to_dense(Tensor&) {}
};
