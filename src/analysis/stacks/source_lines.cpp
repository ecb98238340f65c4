#include "analysis/stacks/source_lines.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

#include "analysis/stacks/names.hpp"

namespace memtally::analysis {
namespace {

bool speaks_of_secret(std::string_view lines) {
  constexpr std::array kWords = {"pass", "pwd",  "secret", "token",  "key",   "auth",
                                 "cred", "salt", "cookie", "bearer", "login", "connect"};
  const std::string lower = absl::AsciiStrToLower(std::string(lines));
  return std::ranges::any_of(kWords, [&](const char* word) { return contains(lower, word); });
}

/// Walks a whole file, since a line can begin inside a comment or a string.
class SourceScanner {
 public:
  SourceScanner(std::string_view text, bool is_python) : text_(text), is_python_(is_python) {}

  std::vector<std::string> scan() {
    while (at_ < text_.size()) {
      const std::string_view rest = text_.substr(at_);
      if (rest.starts_with(is_python_ ? "#" : "//")) {
        skip_to(end_of_line(at_));
      } else if (!is_python_ && rest.starts_with("/*")) {
        skip_to(after("*/", at_ + 2));
      } else if (!is_python_ && rest.starts_with("R\"")) {
        const std::string_view delimiter = rest.substr(2, rest.find('(') - 2);
        take_string(after(")" + std::string(delimiter.substr(0, 16)) + '"', at_ + 2));
      } else if (!is_python_ && rest.starts_with("r#\"")) {
        take_string(after("\"#", at_ + 3));
      } else if (!is_python_ && (rest.starts_with("'\"'") || rest.starts_with("'\\\"'"))) {
        copy_to(after("'", at_ + 2));
      } else if (rest[0] == '"' || (is_python_ && rest[0] == '\'')) {
        take_string(end_of_quotation());
      } else {
        copy_to(at_ + 1);
      }
    }
    for (std::string& line : lines_) absl::StripAsciiWhitespace(&line);
    return std::move(lines_);
  }

 private:
  size_t end_of_line(size_t from) const { return std::min(text_.find('\n', from), text_.size()); }
  size_t after(std::string_view end, size_t from) const {
    const size_t found = text_.find(end, from);
    return found == std::string_view::npos ? text_.size() : found + end.size();
  }

  size_t end_of_quotation() const {
    const std::string triple(3, text_[at_]);
    const std::string_view quote = text_.substr(at_, text_.substr(at_).starts_with(triple) ? 3 : 1);
    size_t end = at_ + quote.size();
    while (end < text_.size() && !text_.substr(end).starts_with(quote)) end += text_[end] == '\\' ? 2 : 1;
    return std::min(end + quote.size(), text_.size());
  }

  void take_string(size_t end) {
    constexpr size_t kMaxBytes = 16 + 2;
    const std::string_view string = text_.substr(at_, end - at_);
    if (!is_near_secret_)
      is_near_secret_ = speaks_of_secret(text_.substr(line_before_, end_of_line(at_) - line_before_));
    if (string.size() <= kMaxBytes && string.find_first_of("@\n") == string.npos && !*is_near_secret_)
      return copy_to(end);
    lines_.back() += "\"…\"";
    skip_to(end);
  }

  void copy_to(size_t end) { advance(end, true); }
  void skip_to(size_t end) { advance(end, false); }
  void advance(size_t end, bool copies) {
    for (; at_ < end; ++at_) {
      if (text_[at_] == '\n') {
        lines_.emplace_back();
        line_before_ = std::exchange(line_start_, at_ + 1);
        is_near_secret_.reset();
      } else if (copies) {
        lines_.back() += text_[at_] == '\t' ? ' ' : text_[at_];
      }
    }
  }

  std::string_view text_;
  bool is_python_;
  size_t at_ = 0;
  size_t line_start_ = 0;
  size_t line_before_ = 0;
  std::optional<bool> is_near_secret_;
  std::vector<std::string> lines_{1};
};

}  // namespace

std::vector<std::string> shareable_lines(std::string_view text, bool is_python) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const std::string lines = absl::StrReplaceAll(std::string(text), {{"\r\n", "\n"}, {"\r", "\n"}});
  return SourceScanner(lines, is_python).scan();
}

std::string SourceLines::unchanged_text() const {
  std::vector<std::string> paths{file_.path};
  if (!directory_.empty() && is_under(file_.path, directory_))
    paths.push_back("." + file_.path.substr(directory_.size()));
  for (const std::string& path : paths) {
    const auto source = capture::read_source(path);
    if (source && capture::fingerprint_of(source->text) == file_.fingerprint) return source->text;
  }
  return "";
}

std::string SourceLines::line(uint32_t number, bool is_python) {
  if (!lines_) lines_ = shareable_lines(unchanged_text(), is_python);
  return number >= 1 && number <= lines_->size() ? (*lines_)[number - 1] : "";
}

}  // namespace memtally::analysis
