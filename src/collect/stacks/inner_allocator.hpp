// Recognises an allocator that is linked into a module, and so hands out blocks that no hook sees.
#pragma once

#include <string>

#include "symbols/elf_file.hpp"

namespace memtally::collect {

struct InnerAllocators {
  bool is_python = false;  ///< It is CPython, which has pymalloc, mimalloc or both.
  std::string other;       ///< "jemalloc", "mimalloc" or "tcmalloc". Empty for none.
};

/// Each is told by a text that it prints, so a stripped module is recognised too.
InnerAllocators find_inner_allocators(const symbols::ElfFile& file);

}  // namespace memtally::collect
