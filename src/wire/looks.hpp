// What the probe and the collector agree on for a look at what holds the memory.
#pragma once

#include <cstdint>

#include "wire/message.hpp"

namespace memtally::wire {

/// The collector reads this from the program's memory, so a forked child need not send it again.
struct PythonFacts {
  uint64_t minor_version = 0;  ///< 0 unless a known CPython has started.
  uint64_t object_header = 0;
  uint64_t interpreter = 0;  ///< The address of its PyInterpreterState.
};

/// Where the probe has what a look needs.
struct LookAddresses {
  uint64_t python_facts = 0;
  /// Code that completes a transfer which the pause has cut short. See probe/runtime/finish_transfer.cpp.
  uint64_t finish_transfer = 0;
};

/// The sender then waits until the process has been copied.
struct LookRequested {
  static constexpr Kind kKind = kind_in(Family::process, 24);
  bool is_requested = true;  ///< A message cannot be empty.
  void fields(auto& visit) { visit(is_requested); }
};

}  // namespace memtally::wire
