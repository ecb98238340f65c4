// The functions of a module's ELF symbol table, sorted once. The files must outlive it.
#pragma once

#include <string>
#include <unordered_map>

#include "symbols/elf_file.hpp"
#include "symbols/range_index.hpp"

namespace memtally::symbols {

class SymbolTable {
 public:
  /// Uses the full table of either file, or else the module's dynamic one.
  SymbolTable(const ElfFile& module, const ElfFile& debug_file);

  /// The name of the function that contains the address, or null. Among aliases it is the most public one;
  /// among identical functions that were merged, the one that the debug information calls `preferred`.
  const std::string* function_at(uint64_t address, std::string_view preferred);

 private:
  struct Symbol {
    const char* name;
    bool is_local;
    bool is_obsolete;  ///< An old version, kept only for programs that were linked long ago.
  };
  const std::string& name_of(const Symbol& symbol);
  bool read(const ElfFile& file, std::string_view section_name);

  RangeIndex<Symbol> symbols_;
  std::unordered_map<const char*, std::string> names_;
};

}  // namespace memtally::symbols
