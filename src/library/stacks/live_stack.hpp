// The stack of whoever called into the library.
#pragma once

#include <optional>

#include "memtally/stack.hpp"
#include "unwind/walker.hpp"

namespace memtally::library {

/// Where a call came from. A public function that is not inlined makes one of `unwind::caller()`, so no stack
/// has a frame of the library's at its end. Nothing is walked until stack() is called.
class Origin {
 public:
  explicit Origin(const unwind::Registers& caller) : caller_(caller) {}
  Origin(const unwind::Registers& caller, const std::optional<Stack>& supplied)
      : caller_(caller), supplied_(supplied ? &*supplied : nullptr) {}

  /// The supplied stack, else the thread's.
  Stack stack() const;
  /// For `send`: the probe walks the stack itself.
  const void* innermost() const { return reinterpret_cast<const void*>(caller_.ip); }

 private:
  unwind::Registers caller_;
  const Stack* supplied_ = nullptr;
};

}  // namespace memtally::library
