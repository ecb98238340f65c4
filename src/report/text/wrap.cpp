#include "report/text/wrap.hpp"

#include <fmt/format.h>

namespace memtally::report {
namespace {

bool continues_character(std::string_view text, size_t at) {
  return at < text.size() && (static_cast<unsigned char>(text[at]) & 0xc0U) == 0x80;
}

/// The longest start, or end, of `text` that fits.
std::string_view fitting(std::string_view text, size_t width, bool from_end) {
  constexpr size_t kMaxBytesPerColumn = 4;
  for (size_t size = std::min(text.size(), width * kMaxBytesPerColumn);; --size) {
    const size_t cut = from_end ? text.size() - size : size;
    const std::string_view part = from_end ? text.substr(cut) : text.substr(0, cut);
    if (size == 0 || (!continues_character(text, cut) && width_of(part) <= width)) return part;
  }
}

}  // namespace

size_t width_of(std::string_view text) {
  // fmt pads by columns, and no character has more columns than bytes.
  const size_t padding = fmt::formatted_size("{:{}}", text, text.size() + 1) - text.size();
  return text.size() + 1 - padding;
}

std::string shortened(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  const size_t kept = std::max<size_t>(width, 1) - 1;
  return fmt::format("{}…{}", fitting(text, kept / 2, false), fitting(text, kept - kept / 2, true));
}

std::string cut_off(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  return fmt::format("{}…", fitting(text, std::max<size_t>(width, 1) - 1, false));
}

std::string first_items(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string(text);
  for (const std::string_view joint : {" ← ", ", "}) {
    const size_t end = fitting(text, std::max<size_t>(width, 1) - 1, false).rfind(joint);
    if (end != std::string_view::npos) return fmt::format("{}…", text.substr(0, end + joint.size()));
  }
  // A function's whole name says more than half of its file's.
  const std::string_view name = text.substr(0, std::min(text.find(" ("), text.find(" ← ")));
  return width_of(name) + 2 <= width ? fmt::format("{} …", name) : cut_off(text, width);
}

std::vector<std::string> wrapped(std::string_view text, size_t width, size_t taken) {
  std::vector<std::string> lines(1);
  while (!text.empty()) {
    size_t end = text.find(' ');
    if (end != std::string_view::npos && end > 0 && text[end - 1] >= '0' && text[end - 1] <= '9') {
      end = text.find(' ', end + 1);
    }
    const std::string_view word = text.substr(0, end);
    text.remove_prefix(std::min(word.size() + 1, text.size()));
    const size_t used = width_of(lines.back()) + (lines.size() == 1 ? taken : 0);
    if (!lines.back().empty() && used + 1 + width_of(word) > width) lines.emplace_back();
    if (!lines.back().empty()) lines.back() += ' ';
    lines.back() += word;
  }
  return lines;
}

}  // namespace memtally::report
