// Turns a linker's name for a function into the programmer's.
#pragma once

#include <string>
#include <string_view>

namespace memtally::symbols {

/// Demangles, and drops a symbol version and the suffixes of compiler-made clones such as ".constprop.0".
std::string function_name(std::string_view symbol);

}  // namespace memtally::symbols
