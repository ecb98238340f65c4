// A section of a report, as a typed table. The terminal, the page and JSON each have one function that draws
// any table, so they cannot disagree about what a section holds.
//
// Texts are the program's own bytes. Whoever draws them makes them printable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analysis/stack_metric.hpp"
#include "analysis/stacks/site.hpp"

namespace memtally::report {

struct Column {
  enum class Kind : uint8_t {
    bytes,
    count,
    duration,
    share,   ///< Of a whole, from 0 to 1.
    change,  ///< Up is bad. Its cells need a text, since each row has its own unit.
    label,   ///< A few words of memtally's own.
    name,    ///< A name from the program.
    frame,   ///< A name that the flame graph also has.
    aside,   ///< The first to be cut when there is too little room.
    site,    ///< Drawn as three: where, through what, and called from where.
    trend,   ///< A series, drawn as a small chart.
    tree,    ///< A name under the last one of less depth. The page can open and close those.
  };
  enum Flags : uint8_t {
    bar = 1,        ///< The page draws each value's share of the largest.
    sparse = 2,     ///< Zero is drawn as a blank.
    detail = 4,     ///< The terminal leaves it out.
    json_only = 8,  ///< The terminal and the page leave it out.
  };

  std::string title;
  std::string_view key;  ///< For JSON. A column without one is for people only.
  Kind kind = Kind::label;
  int flags = 0;
};

struct Cell {
  /// Nothing means "not known": a blank for people, and null in JSON.
  using Value = std::variant<std::monostate, uint64_t, double, bool, std::string, analysis::Site,
                             std::vector<std::string>, std::vector<int64_t>, std::vector<uint64_t>>;

  Value value;
  bool is_estimate = false;
  std::optional<std::string> text;      ///< What people read, if that is not the plain value.
  const capture::Heap* link = nullptr;  ///< The page leads to its view. The host's stands for its process.
  size_t depth = 0;                     ///< How far it is indented.
};

using Row = std::vector<Cell>;

struct Table {
  std::string title;            ///< Empty if the section has nothing to say.
  std::string note;             ///< The figures of the section as a whole. It follows the title.
  std::vector<Column> columns;  ///< One whose cells are all blank is not drawn for people.
  std::string legend;           ///< What the columns mean, for the page.
  std::optional<analysis::StackMetric> metric;  ///< The flame graph that its frames lead to.

  std::vector<Row> rows;  ///< A row may have fewer cells than there are columns.
  size_t left_out = 0;    ///< Rows that there was no room for.
  Row rest;               ///< Their sums, for the first few columns.
  std::vector<std::string> remarks;

  /// Adds `row_of(item)` for the first `shown` items, and counts the others.
  void add_rows(const auto& items, size_t shown, auto row_of) {
    for (size_t index = 0; const auto& item : items) {
      if (index++ < shown) {
        rows.push_back(row_of(item));
      } else {
        ++left_out;
      }
    }
  }
};

/// Not known if it is empty.
inline Cell known(const std::string& text) { return text.empty() ? Cell() : Cell{text}; }
template <class T>
Cell known(const std::optional<T>& value) {
  return value ? Cell{*value} : Cell();
}

/// A value that people read as `text`.
inline Cell worded(Cell::Value value, std::string text, bool is_estimate = false) {
  return {std::move(value), is_estimate, std::move(text)};
}

inline std::string marked(const std::string& text, bool is_estimate) {
  return is_estimate ? "~" + text : text;
}

/// Nothing for a cell that holds no number.
std::optional<double> number_in(const Cell& cell);

/// What people read: one text for most columns, and three for a site.
std::vector<std::string> cell_texts(const Column& column, const Cell& cell);

}  // namespace memtally::report
