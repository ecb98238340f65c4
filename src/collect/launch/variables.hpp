// Environment variables.
#pragma once

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

namespace memtally::collect {

/// Names and values.
using Variables = std::vector<std::pair<std::string, std::string>>;

inline std::string variable_or_empty(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace memtally::collect
