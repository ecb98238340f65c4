#include "report/sections/table.hpp"

#include "analysis/units.hpp"

namespace memtally::report {

std::optional<double> number_in(const Cell& cell) {
  if (const auto* whole = std::get_if<uint64_t>(&cell.value)) return static_cast<double>(*whole);
  const auto* real = std::get_if<double>(&cell.value);
  return real != nullptr ? std::optional(*real) : std::nullopt;
}

std::vector<std::string> cell_texts(const Column& column, const Cell& cell) {
  using Kind = Column::Kind;
  if (column.kind == Kind::site) {
    const auto* site = std::get_if<analysis::Site>(&cell.value);
    return site != nullptr ? std::vector{site->head(), site->via, site->callers()}
                           : std::vector<std::string>(3);
  }
  if (cell.text) return {marked(*cell.text, cell.is_estimate)};
  if (const auto* text = std::get_if<std::string>(&cell.value)) return {*text};
  const std::optional<double> number = number_in(cell);
  if (!number || (*number == 0 && (column.flags & Column::sparse) != 0)) return {""};
  return {marked(column.kind == Kind::bytes      ? analysis::bytes_text(*number)
                 : column.kind == Kind::duration ? analysis::duration_text(*number)
                 : column.kind == Kind::share    ? analysis::share_text(*number, 1)
                                                 : analysis::number_text(*number),
                 cell.is_estimate)};
}

}  // namespace memtally::report
