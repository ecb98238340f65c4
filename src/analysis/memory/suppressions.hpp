// Leaks that are known and accepted, in LeakSanitizer's file format.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace memtally::analysis {

struct Suppressions {
  /// A leak is suppressed if one of these matches the function, source file or module of any of its frames.
  std::vector<std::string> patterns;
  /// Whether to suppress what the C and C++ runtimes and Python's imports keep until the process ends.
  bool built_in = true;
};

/// The patterns of `leak:PATTERN` lines; empty lines and those that start with # are skipped. Throws
/// std::runtime_error, naming `source` and the line, for any other.
std::vector<std::string> parse_suppressions(std::string_view text, std::string_view source);

/// Whether `pattern` occurs in `text`. `*` stands for anything, and `^` and `$` for the two ends.
bool matches_pattern(std::string_view pattern, std::string_view text);

}  // namespace memtally::analysis
