#include "report/text/rows.hpp"

#include <fmt/format.h>

#include "report/json/json.hpp"
#include "report/printable.hpp"

namespace memtally::report {
namespace {

using capture::SqlValue;

std::vector<std::string> row_texts(std::span<const SqlValue> values) {
  std::vector<std::string> texts;
  for (const SqlValue& value : values) {
    texts.push_back(std::visit(
        []<class T>(const T& held) {
          if constexpr (std::is_null_pointer_v<T>) {
            return std::string();
          } else {
            return fmt::format("{}", held);
          }
        },
        value));
  }
  return texts;
}

void write_tabbed(std::ostream& out, std::span<const std::string> fields) {
  for (size_t i = 0; i < fields.size(); ++i) out << (i > 0 ? "\t" : "") << printable(fields[i]);
  out << '\n';
}

void write_aligned(std::ostream& out, const std::string& path, const std::string& sql, const Style& style) {
  Grid grid;
  capture::query(
      path, sql,
      [&](std::span<const std::string> names) {
        for (const std::string& name : names) grid.columns.push_back({printable(name)});
      },
      [&](std::span<const SqlValue> values) {
        grid.rows.push_back({row_texts(values)});
        for (size_t i = 0; i < values.size(); ++i) {
          if (std::holds_alternative<std::string>(values[i])) grid.columns[i].fit = Fit::whole;
          // A column that the user asked for must not be left out for being empty.
          if (grid.rows.back().cells[i].empty()) grid.rows.back().cells[i] = " ";
        }
      });
  TerminalWriter terminal(out, style);
  if (grid.rows.empty()) terminal.line("No rows.");
  terminal.grid(std::move(grid));
}

}  // namespace

void write_query(std::ostream& out, const std::string& path, const std::string& sql, RowFormat format,
                 const Style& style) {
  if (format == RowFormat::aligned) return write_aligned(out, path, sql, style);
  if (format == RowFormat::tabs) {
    return capture::query(
        path, sql, [&](std::span<const std::string> names) { write_tabbed(out, names); },
        [&](std::span<const SqlValue> values) { write_tabbed(out, row_texts(values)); });
  }
  std::vector<std::string> columns;
  bool any = false;
  capture::query(
      path, sql, [&](std::span<const std::string> names) { columns.assign(names.begin(), names.end()); },
      [&](std::span<const SqlValue> values) {
        out << (any ? ",\n " : "[") << row_json(columns, values);
        any = true;
      });
  out << (any ? "]\n" : "[]\n");
}

}  // namespace memtally::report
