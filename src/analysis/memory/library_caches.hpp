// Libraries that take memory from malloc and keep it for reuse. The line that made such a cache grow does not
// hold that memory, so reports name the cache, and the setting that bounds it.
#pragma once

#include <string_view>

#include "analysis/stacks/stacks.hpp"

namespace memtally::analysis {

struct LibraryCache {
  std::string_view name;
  std::string_view remedy;
};

/// The cache that the stack allocates for, or null.
const LibraryCache* cache_of(const Stacks& stacks, StackId stack);

}  // namespace memtally::analysis
