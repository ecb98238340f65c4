#include "report/wrap.hpp"

#include <fmt/format.h>

namespace memtally::report {
namespace {

bool continues_character(char c) { return (static_cast<unsigned char>(c) & 0xc0U) == 0x80; }

}  // namespace

size_t width_of(std::string_view text) {
  // fmt pads by columns, and no character has more columns than bytes.
  const size_t padding = fmt::formatted_size("{:{}}", text, text.size() + 1) - text.size();
  return text.size() + 1 - padding;
}

std::string shortened(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  const size_t kept = width > 0 ? width - 1 : 0;
  size_t head = kept / 2;
  size_t tail = text.size() - (kept - head);
  while (head > 0 && continues_character(text[head])) --head;
  while (tail < text.size() && continues_character(text[tail])) ++tail;
  return fmt::format("{}…{}", text.substr(0, head), text.substr(tail));
}

std::vector<std::string> wrapped(std::string_view text, size_t width) {
  std::vector<std::string> lines(1);
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    if (!lines.back().empty() && width_of(lines.back()) + 1 + width_of(word) > width) lines.emplace_back();
    if (!lines.back().empty()) lines.back() += ' ';
    lines.back() += word;
  }
  return lines;
}

}  // namespace memtally::report
