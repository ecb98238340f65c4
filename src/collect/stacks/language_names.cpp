#include "collect/stacks/language_names.hpp"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <cctype>
#include <charconv>
#include <optional>

// From libiberty. Its own header declares much else, some of it at odds with the C library's.
extern "C" int rust_demangle_callback(const char* symbol, int options,
                                      void (*put)(const char*, size_t, void*), void* context);

namespace memtally::collect {
namespace {

std::optional<std::string> rust_name(const std::string& function) {
  std::string symbol =
      function.substr(0, function.starts_with("_R") ? function.find('.') : std::string::npos);
  // The older scheme passes for C++, and comes out of that demangler as "a::b$LT$T$GT$::h0123456789abcdef".
  constexpr size_t kHashBytes = 19;
  if (function.size() > kHashBytes && function.compare(function.size() - kHashBytes, 3, "::h") == 0) {
    symbol = "_ZN";
    for (const std::string& part : std::vector<std::string>(absl::StrSplit(function, "::")))
      symbol += fmt::format("{}{}", part.size(), part);
    symbol += 'E';
  } else if (!function.starts_with("_R")) {
    return {};
  }
  std::string name;
  const auto put = [](const char* text, size_t bytes, void* to) {
    static_cast<std::string*>(to)->append(text, bytes);
  };
  return rust_demangle_callback(symbol.c_str(), 0, put, &name) != 0 ? std::optional(name) : std::nullopt;
}

/// "__pyx_pw_6pandas_5_libs_3lib_12infer_dtype" gives "pandas._libs.lib.infer_dtype". Each scope comes after
/// its length. A Python function then has a serial number, which the first of its scope may lack.
std::optional<std::string> cython_name(std::string_view function) {
  const size_t start = function.starts_with("__pyx_fuse_") ? function.find("__pyx_", 1) : 0;
  if (start == std::string_view::npos || !function.starts_with("__pyx_")) return {};
  std::string_view rest = function.substr(start + 6, function.find('(') - start - 6);
  const std::string_view kind = rest.substr(0, rest.find('_'));
  if (kind != "f" && kind != "pf" && kind != "pw" && kind != "gb") return {};
  rest.remove_prefix(std::min(rest.size(), kind.size() + 1));

  std::string name;
  for (;;) {
    size_t length = 0;
    const std::string_view text =
        rest.substr(std::from_chars(rest.begin(), rest.end(), length).ptr - rest.begin());
    const bool has_more = length > 0 && text.size() > length + 1 && text[length] == '_';
    const bool needs_number = kind == "pw" || kind == "gb";
    if (!has_more || (needs_number && std::isdigit(static_cast<unsigned char>(text[length + 1])) == 0))
      return name.empty() ? std::nullopt : std::optional(name.append(text));
    name.append(text.substr(0, length)).push_back('.');
    rest = text.substr(length + 1);
  }
}

}  // namespace

std::string source_name(std::string function) {
  if (auto name = rust_name(function)) return std::move(*name);
  if (auto name = cython_name(function)) return std::move(*name);
  return function;
}

}  // namespace memtally::collect
