// Where a command's result goes.
#pragma once

#include <functional>
#include <optional>
#include <ostream>
#include <string>

#include "report/text/terminal_writer.hpp"

namespace memtally::cli {

/// Calls `write` with the file at `path`, or with standard output if there is none or it is "-". A closed
/// pipe ends the writing quietly. Throws UsageError if the output cannot be written, or would replace a
/// capture. The file is left readable by its owner alone.
void write_output(const std::optional<std::string>& path, const std::function<void(std::ostream&)>& write);

/// For standard output: colour only on a terminal, and then unless NO_COLOR is set or TERM is "dumb".
report::Style terminal_style();

}  // namespace memtally::cli
