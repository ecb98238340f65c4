#include "memtally/matrix.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "library/pool/matrix_rules.hpp"
#include "memtally/error.hpp"

namespace memtally {
namespace {

using Layout = Matrix::Layout;

enum class IndexForm { absent, offsets, coordinates };

void require_index(std::string_view field, const std::vector<uint32_t>& index, IndexForm form,
                   uint32_t extent, uint64_t entries) {
  const auto refuse = [field](const std::string& rule) {
    throw Error(ErrorCode::invalid_argument, fmt::format("the matrix's {} must {}", field, rule));
  };
  if (form == IndexForm::absent && !index.empty()) refuse("be empty in the dense layout");
  if (form == IndexForm::offsets && (index.size() != extent + uint64_t{1} || index.front() != 0 ||
                                     index.back() != entries || !std::is_sorted(index.begin(), index.end())))
    refuse(fmt::format("hold {} offsets that rise from 0 to {}", extent + uint64_t{1}, entries));
  if (form == IndexForm::coordinates &&
      (index.size() != entries ||
       std::any_of(index.begin(), index.end(), [=](auto i) { return i >= extent; })))
    refuse(fmt::format("hold {} indices, each below {}", entries, extent));
}

void require_entry_count(uint64_t entries) {
  if (entries > UINT32_MAX)
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a sparse matrix has at most {} entries", UINT32_MAX));
}

/// Calls `visit(row, column, value)` for each entry of a sparse matrix, or each non-zero of a dense one.
template <class T, class Visit>
void for_each_entry(const Matrix& m, const std::vector<T>& values, const Visit& visit) {
  const std::vector<uint32_t>& offsets = m.layout == Layout::csr ? m.row_index : m.column_index;
  uint32_t line = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (m.layout == Layout::dense) {
      if (values[i] != 0) visit(i / m.columns, i % m.columns, values[i]);
      continue;
    }
    while (m.layout != Layout::coo && offsets[line + size_t{1}] <= i) ++line;
    visit(m.layout == Layout::csr ? line : m.row_index[i], m.layout == Layout::csc ? line : m.column_index[i],
          values[i]);
  }
}

template <class T>
Matrix densified(const Matrix& sparse, const std::vector<T>& values) {
  std::vector<T> all(uint64_t{sparse.rows} * sparse.columns);
  for_each_entry(sparse, values,
                 [&](size_t row, size_t column, T value) { all[row * sparse.columns + column] += value; });
  return {sparse.rows, sparse.columns, std::move(all)};
}

/// A counting sort by row, which keeps the order within each.
template <class T>
Matrix compressed(const Matrix& matrix, const std::vector<T>& values) {
  std::vector<uint32_t> offsets(matrix.rows + size_t{1});
  uint64_t entries = 0;
  for_each_entry(matrix, values, [&](size_t row, size_t, T) { ++offsets[row + 1], ++entries; });
  require_entry_count(entries);
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  std::vector<uint32_t> next = offsets;
  std::vector<uint32_t> columns(entries);
  std::vector<T> sorted(entries);
  for_each_entry(matrix, values, [&](size_t row, size_t column, T value) {
    columns[next[row]] = column;
    sorted[next[row]++] = value;
  });
  return {matrix.rows, matrix.columns,     std::move(sorted),
          Layout::csr, std::move(offsets), std::move(columns)};
}

}  // namespace

Matrix Matrix::to_dense() const {
  pool::require_consistent(*this);
  if (layout == Layout::dense) return *this;
  pool::require_dense_size(rows, columns);
  return std::visit([this](const auto& typed) { return densified(*this, typed); }, values);
}

Matrix Matrix::to_csr() const {
  pool::require_consistent(*this);
  return std::visit([this](const auto& typed) { return compressed(*this, typed); }, values);
}

namespace pool {

void require_consistent(const Matrix& m) {
  if (m.layout > Layout::coo) throw Error(ErrorCode::invalid_argument, "the layout is not a Matrix::Layout");
  const uint64_t count = count_of(m.values);
  if (m.layout != Layout::dense)
    require_entry_count(count);
  else if (count != uint64_t{m.rows} * m.columns)
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a dense {} by {} matrix cannot have {} values", m.rows, m.columns, count));
  const auto form = [&m](Layout compressing) {
    if (m.layout == Layout::dense) return IndexForm::absent;
    return m.layout == compressing ? IndexForm::offsets : IndexForm::coordinates;
  };
  require_index("row_index", m.row_index, form(Layout::csr), m.rows, count);
  require_index("column_index", m.column_index, form(Layout::csc), m.columns, count);
}

void require_dense_size(uint32_t rows, uint32_t columns) {
  if (uint64_t{rows} * columns > PTRDIFF_MAX / sizeof(double))
    throw Error(ErrorCode::invalid_argument,
                fmt::format("a dense {} by {} matrix is larger than an address space", rows, columns));
}

Matrix::Values zero_values(Precision precision, uint64_t count) {
  if (precision == Precision::f32) return std::vector<float>(count);
  return std::vector<double>(count);
}

Matrix::Values in_precision(const Matrix::Values& values, Precision precision) {
  Matrix::Values result = zero_values(precision, 0);
  std::visit([](auto& to, const auto& from) { to.assign(from.begin(), from.end()); }, result, values);
  return result;
}

uint64_t count_of(const Matrix::Values& values) {
  return std::visit([](const auto& typed) { return typed.size(); }, values);
}

}  // namespace pool
}  // namespace memtally
