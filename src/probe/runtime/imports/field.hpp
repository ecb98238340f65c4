// Reads a member of another library's structure, whose header the probe is built without.
#pragma once

#include <cstddef>

namespace memtally::probe::imports {

template <class T = const void*>
T& field(const void* object, size_t offset) {
  return *reinterpret_cast<T*>(const_cast<char*>(static_cast<const char*>(object)) + offset);
}

}  // namespace memtally::probe::imports
