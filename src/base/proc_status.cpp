#include "base/proc_status.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/descriptor.hpp"

namespace memtally::base {
namespace {

std::string_view rest_of_line(std::string_view text, std::string_view label) {
  size_t at = text.find(label);
  while (at != std::string_view::npos && at > 0 && text[at - 1] != '\n') at = text.find(label, at + 1);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t", at + label.size())));
  return text.substr(0, text.find('\n'));
}

}  // namespace

std::optional<std::string> read_file(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return {};
  std::string text;
  // The kernel gives about a page at a time, and the library's callers may have a small stack.
  for (std::array<char, 4096> buffer;;) {
    const ssize_t count = read(file.get(), buffer.data(), buffer.size());
    if (count < 0) return {};
    if (count == 0) return text;
    text.append(buffer.data(), count);
  }
}

std::optional<uint64_t> number_after(std::string_view text, std::string_view label) {
  const std::string_view rest = rest_of_line(text, label);
  uint64_t value = 0;
  if (std::from_chars(rest.data(), rest.data() + rest.size(), value).ec != std::errc{}) return {};
  return value;
}

std::string_view ProcStatus::field(std::string_view label) const {
  return text_ ? rest_of_line(*text_, label) : std::string_view();
}

}  // namespace memtally::base
