#include "symbols/function_name.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

namespace memtally::symbols {
namespace {

// Listed, because a dot is an ordinary character in Go's and Rust's symbols.
constexpr std::array<std::string_view, 10> kCloneMarks = {
    "constprop", "isra", "part", "cold", "warm", "lto_priv", "localalias", "llvm", "__uniq", "specialized"};

std::string_view without_clone_suffixes(std::string_view symbol) {
  for (size_t dot = symbol.find('.', 1); dot != std::string_view::npos; dot = symbol.find('.', dot + 1)) {
    const std::string_view rest = symbol.substr(dot + 1);
    if (std::find(kCloneMarks.begin(), kCloneMarks.end(), rest.substr(0, rest.find('.'))) !=
        kCloneMarks.end())
      return symbol.substr(0, dot);
  }
  return symbol;
}

}  // namespace

std::string function_name(std::string_view symbol) {
  std::string name(without_clone_suffixes(symbol.substr(0, symbol.find('@'))));
  // Without the prefix, a C function named "f" would be read as the type "float".
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return demangled ? demangled.get() : name;
}

}  // namespace memtally::symbols
