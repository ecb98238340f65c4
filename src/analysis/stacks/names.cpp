#include "analysis/stacks/names.hpp"

#include <algorithm>
#include <cctype>

namespace memtally::analysis {
namespace {

constexpr std::string_view kAnonymous = "(anonymous namespace)";

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

/// The length of the operator's name that starts at `at`, whose brackets and spaces are not syntax; else 0.
size_t operator_length(std::string_view text, size_t at) {
  constexpr std::string_view kWord = "operator";
  const std::string_view rest = text.substr(at);
  if (!rest.starts_with(kWord) || (at > 0 && is_word_character(text[at - 1]))) return 0;
  const std::string_view symbol = rest.substr(kWord.size());
  if (symbol.starts_with("()")) return kWord.size() + 2;
  if (symbol.starts_with(' ')) return std::min(rest.find('('), rest.size());
  const size_t length = std::min(symbol.find_first_not_of("<>=!+-*/%^&|~[],"), symbol.size());
  // The demangler keeps "operator<" and its template arguments apart with a space.
  return kWord.size() + length + (symbol.substr(length).starts_with(" <") ? 1 : 0);
}

/// The length of the bracketed group that starts at `at`, or of the rest if it is never closed.
size_t group_length(std::string_view text, size_t at) {
  int round = 0;  // Inside these, < and > may be comparisons.
  int angle = 0;
  for (size_t i = at; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '(' || c == '{' || c == '[') ++round;
    if (c == ')' || c == '}' || c == ']') --round;
    if (round == 0 && c == '<') ++angle;
    if (round == 0 && c == '>' && text[i - 1] != '-') --angle;
    if (round <= 0 && angle <= 0) return i + 1 - at;
    if (const size_t length = operator_length(text, i); round == 0 && length > 0) i += length - 1;
  }
  return text.size() - at;
}

/// The operator's name, bracketed group or single character at `at`.
std::string_view token_at(std::string_view text, size_t at) {
  if (const size_t length = operator_length(text, at); length > 0) return text.substr(at, length);
  return text.substr(at, contains("(<{[", text.substr(at, 1)) ? group_length(text, at) : 1);
}

size_t qualifiers_length(std::string_view text) {
  size_t length = 0;
  for (const std::string_view qualifier : {" const", " volatile", " &&", " &"}) {
    if (text.substr(length).starts_with(qualifier)) length += qualifier.size();
  }
  return length;
}

}  // namespace

std::string without_signature(std::string_view function) {
  // A C function, or a name that is not C++'s.
  if (function.find_first_of("([") == std::string_view::npos) return std::string(function);
  std::string name;
  for (size_t at = 0; at < function.size();) {
    const std::string_view token = token_at(function, at);
    at += token.size();
    if (token.starts_with("[abi:")) continue;
    if (token == " ") {
      name.clear();  // That was the return type.
      continue;
    }
    if (token.starts_with('(') && token != kAnonymous && !function.substr(at).starts_with('.')) {
      at += qualifiers_length(function.substr(at));
      continue;
    }
    name += token;
  }
  return name.empty() ? std::string(function) : name;
}

std::string without_template_noise(std::string_view function) {
  std::string name;
  for (size_t at = 0; at < function.size();) {
    const std::string_view token = token_at(function, at);
    at += token.size();
    if (token == kAnonymous && function.substr(at).starts_with("::")) {
      at += 2;
    } else if (token.starts_with('<') && !name.empty()) {
      name += "<…>";
    } else {
      name += token.starts_with("{lambda") ? "{lambda}" : token;
    }
  }
  for (const std::string_view inner : {"__cxx11::", "__1::"}) {
    if (name.starts_with("std::") && name.compare(5, inner.size(), inner) == 0) name.erase(5, inner.size());
  }
  return name;
}

bool is_constructor(std::string_view function) {
  const auto take_last = [&] {
    const size_t colons = function.rfind("::");
    const std::string_view part = function.substr(colons == std::string_view::npos ? 0 : colons + 2);
    function = function.substr(0, colons == std::string_view::npos ? 0 : colons);
    return part.substr(0, part.find('<'));
  };
  const std::string_view name = take_last();
  return !name.empty() && name == take_last();
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string shell_word(std::string_view word) {
  const auto plain = [](char c) { return is_word_character(c) || contains("-./=:,+%@", {&c, 1}); };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string command_line(const std::vector<std::string>& command) {
  std::string line;
  for (const std::string& word : command) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_under(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) && path.substr(directory.size()).starts_with('/');
}

bool is_shared_library(std::string_view path) {
  return path.ends_with(".so") || contains(base_name(path), ".so.");
}

bool is_library(std::string_view path, std::string_view name) {
  const std::string_view file = base_name(path);
  return file.starts_with(name) && file.find_first_of(".-", name.size()) == name.size();
}

bool is_python(std::string_view path) {
  const std::string_view file = base_name(path);
  return file == "python" || file == "python3" || is_library(file, "python3") ||
         is_library(file, "libpython3");
}

}  // namespace memtally::analysis
