// What lies at an address that a walk has taken for a return address.
#pragma once

#include <cstdint>

#include "unwind/eh_frame.hpp"
#include "unwind/module.hpp"

namespace memtally::unwind {

struct Code {
  enum class Kind : uint8_t {
    none,           ///< No call returns there: the walk has run past the start of its stack.
    generated,      ///< Code that belongs to no module. The stack ends with it.
    outermost,      ///< A module's code that has no unwind table, or that is known to start a stack.
    signal_return,  ///< On AArch64, the kernel's way back from a signal handler, which has no table.
    described,      ///< `row` says how to find the caller.
  };
  Kind kind = Kind::none;
  Module module;
  Row row;
};

Code find_code(uintptr_t return_address);

/// Says that a stack starts with the function at that address, though its unwind table names a caller. Call
/// it before the function has run. Only the latest few are remembered.
void mark_stack_start(uintptr_t function, size_t bytes);

}  // namespace memtally::unwind
