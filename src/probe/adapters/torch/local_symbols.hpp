// Finds functions that a module does not export, in the symbol table of its file.
#pragma once

#include <span>
#include <string_view>

#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::torch {

struct LocalSymbol {
  std::string_view prefix;  ///< Of its mangled name. A compiler's pieces of it, such as ".cold", never match.
  std::string_view part;    ///< Must be in that name too.
  uintptr_t address = 0;    ///< Stays 0 if there is none, or if the file is stripped.
  size_t bytes = 0;
};

/// The file may have been replaced since it was loaded, so check an address before relying on it.
void find_local_symbols(const imports::LoadedModule& module, std::span<LocalSymbol> symbols);

}  // namespace memtally::probe::torch
