// Headings, paragraphs and tables for a terminal. Every text passes through printable() here, so the callers
// hand over the program's own names as they are.
#pragma once

#include <cstdint>
#include <ostream>
#include <set>
#include <string>
#include <vector>

namespace memtally::report {

struct Style {
  bool colour = false;
  size_t width = 120;
};

enum class Tone : uint8_t { plain, strong, faint, accent, good, caution, alarm };

/// How a column is aligned, and what it gives up if the grid is too wide.
enum class Fit : uint8_t {
  number,  ///< Aligned right, never shortened.
  whole,   ///< Aligned left, never shortened.
  name,    ///< Loses its middle.
  prose,   ///< Loses its end.
  aside,   ///< Loses its last items, or is left out, to make room for the others.
};

/// Texts in columns.
struct Grid {
  struct Column {
    std::string title;
    Fit fit = Fit::number;
    Tone tone = Tone::plain;
  };
  struct Row {
    std::vector<std::string> cells;  ///< May be fewer than the columns.
    std::vector<std::string> below;  ///< Lines under the first column that can be shortened.
    std::string source;              ///< It comes first among those, unless the text has shown it already.
  };

  std::vector<Column> columns;  ///< One whose cells are all empty is left out.
  std::vector<Row> rows;
};

class TerminalWriter {
 public:
  TerminalWriter(std::ostream& out, const Style& style) : out_(out), style_(style) {}

  /// One line, shortened to fit.
  void line(const std::string& text, Tone tone = Tone::plain);
  /// A remark under a table.
  void note(const std::string& text);
  /// Opens a section, after an empty line.
  void heading(const std::string& title, const std::string& note = "", Tone tone = Tone::strong);
  /// Wrapped, hanging from `lead`, which alone has the tone.
  void paragraph(const std::string& lead, const std::string& text, Tone tone = Tone::plain);
  void grid(Grid grid);
  void gap();
  size_t width() const { return style_.width; }

 private:
  std::string coloured(const std::string& text, Tone tone) const;
  std::vector<size_t> column_widths(const Grid& grid) const;

  std::ostream& out_;
  Style style_;
  bool started_ = false;
  std::set<std::string> shown_sources_;
};

}  // namespace memtally::report
