// The host's copy of what a BufferPool manages.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "memtally/abi.hpp"
#include "memtally/error.hpp"

namespace memtally {

/// The width of a value.
enum class Precision : uint8_t {
  f32,  ///< `float`
  f64,  ///< `double`
};

/// A plain value. In the sparse layouts, entries may come in any order and those at one place add up.
///
/// | Layout | `row_index`         | `column_index`         |
/// |--------|---------------------|------------------------|
/// | dense  | empty               | empty                  |
/// | csr    | `rows + 1` offsets  | one per value          |
/// | csc    | one per value       | `columns + 1` offsets  |
/// | coo    | one per value       | one per value          |
struct MEMTALLY_ABI_CONTAINER Matrix {
  /// How `values` is arranged.
  enum class Layout : uint8_t {
    dense,  ///< All of them, row after row.
    csr,    ///< Compressed sparse rows: the one sparse layout that a device holds.
    csc,    ///< Compressed sparse columns.
    coo,    ///< Coordinates.
  };
  /// Values of either precision.
  using Values = std::variant<std::vector<float>, std::vector<double>>;

  uint32_t rows = 0;                     ///< Its height.
  uint32_t columns = 0;                  ///< Its width.
  Values values{};                       ///< `rows * columns` if dense, else one per entry.
  Layout layout = Layout::dense;         ///< See the table.
  std::vector<uint32_t> row_index{};     ///< See the table.
  std::vector<uint32_t> column_index{};  ///< See the table.

  /// Which alternative `values` holds.
  Precision precision() const { return static_cast<Precision>(values.index()); }
  /// The same matrix in the dense layout. Throws Error if the fields contradict each other.
  Matrix to_dense() const;
  /// The same matrix as CSR; from a dense one, without its zeros. Throws Error likewise.
  Matrix to_csr() const;
  /// Compares every field, so one matrix in two layouts is not equal.
  bool operator==(const Matrix&) const = default;
};

}  // namespace memtally
