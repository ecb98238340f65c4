// What the probe says about a Python interpreter: its small objects, its cycle collector and its waits.
#pragma once

#include "wire/message.hpp"

namespace memtally::wire {

/// Sent with a stack. The rule of sampling.hpp applies. One with address 0 says that sampling has begun.
struct ObjectSampled {
  static constexpr Kind kKind = kind_in(Family::python, 0);
  uint64_t address = 0;
  uint64_t bytes = 0;
  /// A new block has no type yet, so this is the type of the thread's previous sample. It may be empty.
  std::string_view previous_type;
  void fields(auto& visit) { visit(address, bytes, previous_type); }
};

/// An unknown address is ignored.
struct ObjectFreed {
  static constexpr Kind kKind = kind_in(Family::python, 1);
  uint64_t address = 0;
  void fields(auto& visit) { visit(address); }
};

/// Says whether the frees that follow on this thread are the work of the cycle collector.
struct CollectsCycles {
  static constexpr Kind kKind = kind_in(Family::python, 2);
  bool is_collecting = false;
  void fields(auto& visit) { visit(is_collecting); }
};

/// An extension module has released the GIL, as it does to wait for its own threads, or is taking it back.
/// The former is sent with a stack.
struct Waits {
  static constexpr Kind kKind = kind_in(Family::python, 3);
  static constexpr uint64_t bytes = 0;  ///< What it adds to its stack's weight.
  bool is_waiting = false;
  void fields(auto& visit) { visit(is_waiting); }
};

/// The executable is Python, and its interpreter is being taken down. For PyTorch, that takes a second.
struct WorkEnded {
  static constexpr Kind kKind = kind_in(Family::python, 4);
  bool has_ended = true;  ///< A message cannot be empty.
  void fields(auto& visit) { visit(has_ended); }
};

}  // namespace memtally::wire
