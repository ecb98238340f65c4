// What the library's tests share.
#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <sstream>
#include <string>

#include "error_code.hpp"
#include "memtally/stack.hpp"

/// The stack "a>b>c".
inline memtally::Stack stack_of(const std::string& path) {
  std::vector<memtally::Frame> frames;
  std::istringstream names(path);
  for (std::string name; std::getline(names, name, '>');) frames.push_back({name});
  return memtally::Stack(frames);
}

/// The innermost function, without its parameters.
inline std::string innermost_of(const std::optional<memtally::Stack>& stack) {
  if (!stack || stack->frames().empty()) return "";
  const std::string function = stack->frames().back().function;
  return function.substr(0, function.find('('));
}
