// The program's own text, made harmless for a terminal or a line-based file.
#pragma once

#include <string>
#include <string_view>

namespace memtally::report {

/// Valid UTF-8 on one line. Control characters, invisible ones and bytes that are not UTF-8 become escapes
/// such as `\n` and `\x1b`.
std::string printable(std::string_view text);

}  // namespace memtally::report
