// The variables of a module's ELF symbol table. The file must outlive it.
#pragma once

#include "symbols/elf_file.hpp"
#include "symbols/range_index.hpp"

namespace memtally::symbols {

class DataSymbols {
 public:
  /// Uses the full table of either file, or else the module's dynamic one.
  DataSymbols(const ElfFile& module, const ElfFile& debug_file);

  // Each gives the linker's name, or null.
  const char* variable_at(uint64_t elf_address) const;
  const char* thread_local_at(uint64_t offset) const;

 private:
  RangeIndex<const char*> variables_;
  RangeIndex<const char*> thread_locals_;
};

}  // namespace memtally::symbols
