// Where MemorySnapshot::capture gets its figures.
#pragma once

#include <string>

#include "memtally/memory_snapshot.hpp"

namespace memtally::library {

/// From `statm` and `status` in a directory such as "/proc/self". Throws Error if either cannot be read.
MemorySnapshot read_snapshot(const std::string& proc_directory);

}  // namespace memtally::library
