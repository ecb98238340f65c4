// Draws any section on a terminal.
#pragma once

#include "report/sections/table.hpp"
#include "report/text/terminal_writer.hpp"

namespace memtally::report {

/// Its heading, rows and remarks. A table without a title is not drawn.
void draw_section(TerminalWriter& terminal, const Table& table);

/// The same without the heading, for a table that belongs to the one before.
void draw_rows(TerminalWriter& terminal, const Table& table);

}  // namespace memtally::report
