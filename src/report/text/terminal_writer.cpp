#include "report/text/terminal_writer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "report/printable.hpp"
#include "report/text/wrap.hpp"

namespace memtally::report {
namespace {

constexpr size_t kGutter = 2;
constexpr size_t kNarrowest = 12;
constexpr size_t kNarrowestAside = 32;
constexpr size_t kNarrowestLastAside = 18;  // A list, whose first item is of use alone.

bool can_shrink(const Grid::Column& column) { return column.fit >= Fit::name; }

/// Narrows the widest column that is wider than its `least`, until the table fits. False if it never does.
bool squeeze(std::vector<size_t>& widths, const std::vector<size_t>& least, size_t room) {
  size_t total = 0;
  for (const size_t width : widths) total += width > 0 ? kGutter + width : 0;
  std::vector<size_t> columns(widths.size());
  std::iota(columns.begin(), columns.end(), 0);
  const auto spare = [&](size_t column) { return widths[column] - std::min(widths[column], least[column]); };
  for (; total > room; --total) {
    const size_t widest = std::ranges::max(columns, {}, spare);
    if (spare(widest) == 0) return false;
    --widths[widest];
  }
  return true;
}

std::string fitted(const std::string& text, size_t width, Fit fit) {
  if (fit == Fit::aside) return first_items(text, width);
  return fit == Fit::prose ? cut_off(text, width) : shortened(text, width);
}

}  // namespace

std::string TerminalWriter::coloured(const std::string& text, Tone tone) const {
  constexpr std::array<std::string_view, 7> kCodes = {"", "1", "2", "36", "32", "33", "1;31"};
  if (!style_.colour || tone == Tone::plain || text.empty()) return text;
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes[static_cast<size_t>(tone)], text);
}

void TerminalWriter::gap() {
  if (started_) out_ << '\n';
}

void TerminalWriter::line(const std::string& text, Tone tone) {
  out_ << coloured(cut_off(printable(text), style_.width), tone) << '\n';
  started_ = true;
}

void TerminalWriter::note(const std::string& text) {
  for (const std::string& line : wrapped(printable(text), style_.width - kGutter)) {
    out_ << std::string(kGutter, ' ') << coloured(line, Tone::faint) << '\n';
  }
}

void TerminalWriter::heading(const std::string& title, const std::string& note, Tone tone) {
  gap();
  paragraph(note.empty() ? title : title + ": ", note, tone);
}

void TerminalWriter::paragraph(const std::string& lead, const std::string& text, Tone tone) {
  const std::string shown = printable(lead);
  // Text does not hang from a long title.
  constexpr size_t kLongestHanger = 12;
  const size_t taken = width_of(shown);
  const size_t indent = taken > kLongestHanger ? kGutter : taken;
  const auto lines = wrapped(printable(text), style_.width - indent, taken - indent);
  out_ << coloured(shown, tone) << fmt::format("{}\n", fmt::join(lines, "\n" + std::string(indent, ' ')));
  started_ = true;
}

std::vector<size_t> TerminalWriter::column_widths(const Grid& grid) const {
  std::vector<size_t> widths(grid.columns.size());
  std::vector<size_t> least(widths.size());
  for (size_t column = 0; column < widths.size(); ++column) {
    size_t& width = widths[column];
    for (const Grid::Row& row : grid.rows) width = std::max(width, width_of(row.cells[column]));
    if (width == 0) continue;
    const Grid::Column& kind = grid.columns[column];
    width = std::max(width, width_of(kind.title));
    if (can_shrink(kind)) width = std::min(width, style_.width);
    const size_t aside = column + 1 == widths.size() ? kNarrowestLastAside : kNarrowestAside;
    least[column] = !can_shrink(kind) ? width : kind.fit == Fit::aside ? aside : style_.width / 2;
  }
  // Asides go, the last one first, before a name is cut to less than half of the line.
  for (size_t column = widths.size(); column-- > 0;) {
    if (grid.columns[column].fit != Fit::aside) continue;
    if (auto tried = widths; squeeze(tried, least, style_.width)) return tried;
    widths[column] = 0;
  }
  for (size_t column = 0; column < widths.size(); ++column) {
    if (can_shrink(grid.columns[column])) least[column] = kNarrowest;
  }
  squeeze(widths, least, style_.width);
  return widths;
}

void TerminalWriter::grid(Grid grid) {
  for (Grid::Row& row : grid.rows) {
    row.cells.resize(grid.columns.size());
    for (std::string& cell : row.cells) cell = printable(cell);
  }
  const std::vector<size_t> widths = column_widths(grid);

  // Returns where the first column that can shrink begins.
  const auto print = [&](const std::vector<std::string>& cells, bool is_title) {
    size_t blanks = 0;  // Written only once something follows them.
    size_t position = 0;
    size_t names_start = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      if (widths[i] == 0) continue;
      const Grid::Column& column = grid.columns[i];
      if (names_start == 0 && can_shrink(column)) names_start = position + kGutter;
      position += kGutter + widths[i];
      const std::string text = fitted(cells[i], widths[i], column.fit);
      const size_t padding = widths[i] - std::min(widths[i], width_of(text));
      blanks += kGutter + (column.fit == Fit::number ? padding : 0);
      if (!text.empty()) {
        out_ << std::string(std::exchange(blanks, 0), ' ')
             << coloured(text, is_title ? Tone::faint : column.tone);
      }
      blanks += column.fit == Fit::number ? 0 : padding;
    }
    out_ << '\n';
    return names_start;
  };

  std::vector<std::string> titles;
  for (const Grid::Column& column : grid.columns) titles.push_back(column.title);
  const bool titled = std::ranges::any_of(titles, [](const std::string& title) { return !title.empty(); });
  if (titled && !grid.rows.empty()) print(titles, true);
  for (const Grid::Row& row : grid.rows) {
    const std::string indent(print(row.cells, false) + kGutter, ' ');
    if (!row.source.empty() && shown_sources_.insert(row.source).second) {
      const size_t room = std::max(style_.width - std::min(style_.width, indent.size()), kNarrowest);
      out_ << indent << coloured(cut_off(printable(row.source), room), Tone::faint) << '\n';
    }
    for (const std::string& text : row.below)
      out_ << indent << coloured(printable(text), Tone::faint) << '\n';
    started_ = true;
  }
}

}  // namespace memtally::report
