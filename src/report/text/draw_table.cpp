#include "report/text/draw_table.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/units.hpp"

namespace memtally::report {
namespace {

constexpr size_t kRowsWithSource = 3;

/// "19 │ history.append(loss)", or empty.
std::string source_text(const Row& row) {
  for (const Cell& cell : row) {
    const auto* site = std::get_if<analysis::Site>(&cell.value);
    if (const std::string text = site != nullptr ? site->frames[0]->source_line() : ""; !text.empty())
      return std::to_string(site->frames[0]->line) + " │ " + text;
  }
  return "";
}

bool is_drawn(const Column& column) { return (column.flags & (Column::detail | Column::json_only)) == 0; }

std::vector<Grid::Column> grid_columns(const Column& column) {
  switch (column.kind) {
    case Column::Kind::share:
      return {{column.title}, {"", Fit::whole, Tone::accent}};
    case Column::Kind::change:
      return {{column.title, Fit::number, Tone::strong}};
    case Column::Kind::label:
      return {{column.title, Fit::whole}};
    case Column::Kind::name:
    case Column::Kind::tree:
      return {{column.title, Fit::name}};
    case Column::Kind::frame:
      return {{column.title, Fit::name, Tone::accent}};
    case Column::Kind::aside:
      return {{column.title, Fit::aside, Tone::faint}};
    case Column::Kind::site:
      return {{"where", Fit::name, Tone::accent},
              {"through", Fit::aside},
              {"called from", Fit::aside, Tone::faint}};
    default:
      return {{column.title}};
  }
}

std::string share_bar(double share, size_t terminal_width) {
  std::string blocks;
  for (long left = std::lround(std::min(share, 1.0) * (terminal_width < 100 ? 10 : 20)); left > 0; --left)
    blocks += "█";
  return blocks.empty() ? "▏" : blocks;
}

Grid::Row grid_row(const Table& table, const Row& row, size_t terminal_width) {
  Grid::Row drawn;
  for (size_t i = 0; i < row.size(); ++i) {
    const Column& column = table.columns[i];
    if (!is_drawn(column)) continue;
    std::ranges::move(cell_texts(column, row[i]), std::back_inserter(drawn.cells));
    drawn.cells.back().insert(0, 2 * row[i].depth, ' ');
    if (column.kind == Column::Kind::share)
      drawn.cells.push_back(share_bar(number_in(row[i]).value_or(0), terminal_width));
    // More callers than fit in a column get a line each.
    if (const auto* site = std::get_if<analysis::Site>(&row[i].value);
        site != nullptr && site->frames.size() > analysis::kUsualDepth) {
      drawn.cells.back().clear();
      for (const analysis::Symbol* frame : std::span(site->frames).subspan(1))
        drawn.below.push_back(frame->text());
    }
  }
  return drawn;
}

/// Whether the rows that are left out are known to hold nothing that the terminal would show.
bool is_rest_zero(const Table& table) {
  for (size_t i = 0; i < table.rest.size(); ++i) {
    if (is_drawn(table.columns[i]) && number_in(table.rest[i]).value_or(0) != 0) return false;
  }
  return !table.rest.empty();
}

}  // namespace

void draw_rows(TerminalWriter& terminal, const Table& table) {
  Grid grid;
  for (const Column& column : table.columns) {
    if (is_drawn(column)) std::ranges::move(grid_columns(column), std::back_inserter(grid.columns));
  }
  for (const Row& row : table.rows) {
    Grid::Row& drawn = grid.rows.emplace_back(grid_row(table, row, terminal.width()));
    if (grid.rows.size() <= kRowsWithSource) drawn.source = source_text(row);
  }
  if (table.left_out > 0 && !grid.rows.empty() && !is_rest_zero(table)) {
    // The count goes into the first column of names that has any.
    const auto has_names = [&](size_t i) {
      return grid.columns[i].fit >= Fit::name && std::ranges::any_of(grid.rows, [&](const Grid::Row& row) {
               return i < row.cells.size() && !row.cells[i].empty();
             });
    };
    Grid::Row rest = grid_row(table, table.rest, terminal.width());
    while (rest.cells.size() + 1 < grid.columns.size() && !has_names(rest.cells.size()))
      rest.cells.emplace_back();
    rest.cells.push_back("… " + analysis::count_text(table.left_out) + " more");
    grid.rows.push_back(std::move(rest));
  }
  terminal.grid(std::move(grid));
  for (const std::string& remark : table.remarks) terminal.note(remark);
}

void draw_section(TerminalWriter& terminal, const Table& table) {
  if (table.title.empty()) return;
  terminal.heading(table.title, table.note);
  draw_rows(terminal, table);
}

}  // namespace memtally::report
