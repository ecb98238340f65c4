// Fitting printable text to the columns of a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace memtally::report {

/// The columns that it takes.
size_t width_of(std::string_view text);

/// At most `width` columns, with "…" in place of the middle if it was longer.
std::string shortened(std::string_view text, size_t width);

/// The same, in place of the end.
std::string cut_off(std::string_view text, size_t width);

/// The same, after the last whole item of a list that is joined by ", " or " ← ", if one fits.
std::string first_items(std::string_view text, size_t width);

/// Breaks at spaces, but not between a number and its unit. A word that is longer than `width` stays whole.
/// The first line is shorter by `taken`.
std::vector<std::string> wrapped(std::string_view text, size_t width, size_t taken = 0);

}  // namespace memtally::report
