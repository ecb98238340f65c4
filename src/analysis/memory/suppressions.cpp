#include "analysis/memory/suppressions.hpp"

#include <fmt/core.h>
#include <strings.h>

#include <stdexcept>

#include "analysis/stacks/names.hpp"

namespace memtally::analysis {

std::vector<std::string> parse_suppressions(std::string_view text, std::string_view source) {
  if (text.find('\0') != std::string_view::npos) {
    throw std::runtime_error(fmt::format("{} is not UTF-8 text; save it as UTF-8", source));
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  std::vector<std::string> patterns;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trimmed(text.substr(0, end));
    text.remove_prefix(std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size()));
    if (line.empty() || line.starts_with('#')) continue;

    const size_t colon = line.find(':');
    const std::string type(trimmed(line.substr(0, colon)));
    const std::string_view pattern = colon == std::string_view::npos ? "" : trimmed(line.substr(colon + 1));
    if (strcasecmp(type.c_str(), "leak") != 0 || pattern.empty()) {
      throw std::runtime_error(fmt::format("{}:{}: '{}' is not a suppression; write it as leak:PATTERN",
                                           source, number, line.substr(0, 80)));
    }
    patterns.emplace_back(pattern);
  }
  return patterns;
}

bool matches_pattern(std::string_view pattern, std::string_view text) {
  if (text.empty()) return false;
  bool anchored = pattern.starts_with('^');
  if (anchored) pattern.remove_prefix(1);
  const bool to_the_end = pattern.ends_with('$');
  if (to_the_end) pattern.remove_suffix(1);

  for (;; anchored = false) {
    const size_t star = pattern.find('*');
    const std::string_view piece = pattern.substr(0, star);
    const bool last = star == std::string_view::npos;
    if (last && to_the_end) return anchored ? text == piece : text.ends_with(piece);
    const size_t found = text.find(piece);
    if (found == std::string_view::npos || (anchored && found != 0)) return false;
    if (last) return true;
    text.remove_prefix(found + piece.size());
    pattern.remove_prefix(star + 1);
  }
}

}  // namespace memtally::analysis
