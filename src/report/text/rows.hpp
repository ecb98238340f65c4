// The result of a query, written as its rows arrive.
#pragma once

#include <ostream>

#include "capture/sqlite/query.hpp"
#include "report/text/terminal_writer.hpp"

namespace memtally::report {

enum class RowFormat : uint8_t {
  aligned,  ///< For a terminal. It waits for the last row.
  tabs,     ///< A line of column names, then a line for each row. NULL is an empty field.
  json,     ///< An array of objects.
};

void write_query(std::ostream& out, const std::string& path, const std::string& sql, RowFormat format,
                 const Style& style);

}  // namespace memtally::report
