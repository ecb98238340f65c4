#include "report/printable.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace memtally::report {

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) return std::string(text);
  const std::string literal = fmt::format("{:?}", text);
  // That is a string literal, whose quotes and their escapes are not wanted.
  std::string plain;
  for (size_t i = 1; i + 1 < literal.size(); ++i) {
    if (literal[i] == '\\' && (literal[i + 1] == '"' || literal[i + 1] == '\\')) ++i;
    plain += literal[i];
  }
  return plain;
}

}  // namespace memtally::report
