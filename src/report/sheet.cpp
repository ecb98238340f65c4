#include "report/sheet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "report/printable.hpp"
#include "report/wrap.hpp"

namespace memtally::report {
namespace {

using Fit = Column::Fit;

constexpr size_t kGutter = 2;
constexpr size_t kNarrowest = 12;

bool can_shrink(const Column& column) { return column.fit == Fit::name || column.fit == Fit::prose; }

}  // namespace

std::string Sheet::painted(const std::string& text, Tone tone) const {
  constexpr std::array<std::string_view, 7> kCodes = {"", "1", "2", "36", "32", "33", "1;31"};
  if (!style_.colour || tone == Tone::plain || text.empty()) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(tone)], text);
}

void Sheet::gap() {
  if (started_) out_ << '\n';
}

void Sheet::line(const std::string& text, Tone tone) {
  out_ << painted(cut_off(printable(text), style_.width), tone) << '\n';
  started_ = true;
}

void Sheet::heading(const std::string& title, const std::string& note, Tone tone) {
  gap();
  paragraph(note.empty() ? title : title + ": ", note, tone);
}

void Sheet::paragraph(const std::string& lead, const std::string& text, Tone tone) {
  const std::string shown = printable(lead);
  const size_t indent = std::min(width_of(shown), style_.width / 2);
  const auto lines = wrapped(printable(text), style_.width - indent);
  out_ << painted(shown, tone) << fmt::format("{}\n", fmt::join(lines, "\n" + std::string(indent, ' ')));
  started_ = true;
}

std::vector<size_t> Sheet::column_widths(const Table& table) const {
  std::vector<size_t> widths(table.columns.size());
  size_t total = 0;
  for (size_t column = 0; column < widths.size(); ++column) {
    size_t& width = widths[column];
    for (const Table::Row& row : table.rows) width = std::max(width, width_of(row.cells[column]));
    if (width == 0) continue;
    width = std::max(width, width_of(table.columns[column].title));
    if (can_shrink(table.columns[column])) width = std::min(width, style_.width);
    total += kGutter + width;
  }
  // The widest gives way. Prose gives way sooner, since its start still reads.
  const auto spare = [&](size_t column) -> size_t {
    if (!can_shrink(table.columns[column]) || widths[column] <= kNarrowest) return 0;
    return widths[column] * (table.columns[column].fit == Fit::prose ? 3 : 2);
  };
  std::vector<size_t> columns(widths.size());
  std::iota(columns.begin(), columns.end(), 0);
  for (; total > style_.width; --total) {
    const size_t widest = std::ranges::max(columns, {}, spare);
    if (spare(widest) == 0) break;
    --widths[widest];
  }
  return widths;
}

void Sheet::table(Table table) {
  for (Table::Row& row : table.rows) {
    row.cells.resize(table.columns.size());
    for (std::string& cell : row.cells) cell = printable(cell);
  }
  const std::vector<size_t> widths = column_widths(table);

  // Returns where the first column that can shrink begins.
  const auto print = [&](const std::vector<std::string>& cells, bool is_title) {
    size_t blanks = 0;  // Written only once something follows them.
    size_t position = 0;
    size_t names_start = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const Column& column = table.columns[i];
      if (names_start == 0 && can_shrink(column)) names_start = position + kGutter;
      position += kGutter + widths[i];
      const std::string text =
          column.fit == Fit::prose ? cut_off(cells[i], widths[i]) : shortened(cells[i], widths[i]);
      const size_t padding = widths[i] - std::min(widths[i], width_of(text));
      blanks += kGutter + (column.fit == Fit::number ? padding : 0);
      if (!text.empty()) {
        out_ << std::string(std::exchange(blanks, 0), ' ')
             << painted(text, is_title ? Tone::faint : column.tone);
      }
      blanks += column.fit == Fit::number ? 0 : padding;
    }
    out_ << '\n';
    return names_start;
  };

  std::vector<std::string> titles;
  for (const Column& column : table.columns) titles.push_back(column.title);
  const bool titled = std::ranges::any_of(titles, [](const std::string& title) { return !title.empty(); });
  if (titled && !table.rows.empty()) print(titles, true);
  for (const Table::Row& row : table.rows) {
    const std::string indent(print(row.cells, false) + kGutter, ' ');
    for (const std::string& text : row.below) out_ << indent << painted(printable(text), Tone::faint) << '\n';
    started_ = true;
  }
}

}  // namespace memtally::report
