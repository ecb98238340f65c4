// Call stacks as values. See docs/library/stack-tree.md.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "memtally/abi.hpp"

namespace memtally {
namespace library {
class StackBody;
}

/// A function, and the place in it from which the next frame was called.
struct MEMTALLY_ABI_STRING Frame {
  std::string function{};  ///< Demangled. Empty if the code has no name.
  std::string file{};      ///< The source file; without debug information, the executable or library.
  uint32_t line = 0;       ///< 0 if not known.
  uint64_t offset = 0;     ///< Only where there is no line: the call's address in `file`.

  /// Compares every field, case-sensitively, in the order above.
  auto operator<=>(const Frame&) const = default;  // NOLINT(modernize-use-nullptr): wrong in clang-tidy 14
};

/// Such as "relu (ops.cpp:12)" or "qsort (libc.so.6+0x3f9a4)".
std::string to_string(const Frame& frame);

/// A list of frames, outermost first. It never changes, is cheap to copy, and any thread may use it.
class MEMTALLY_ABI_STD Stack {
 public:
  /// No frames.
  Stack() = default;
  /// These frames: an interpreter's, say.
  Stack(std::initializer_list<Frame> frames) : Stack(std::vector<Frame>(frames)) {}
  /// The same from a vector.
  explicit Stack(std::vector<Frame> frames);

  /// The calling thread's stack, ending in the function that calls this. It needs no frame pointers, and
  /// looks up no names yet. Not for signal handlers.
  static Stack capture();

  /// The frames, inlined functions included. A captured stack gets its names here, from local files.
  MEMTALLY_ABI_CONTAINER std::vector<Frame> frames() const;

  /// Compares the frames.
  bool operator==(const Stack& other) const { return body_ == other.body_ || frames() == other.frames(); }

 private:
  friend library::StackBody;
  std::shared_ptr<const library::StackBody> body_;
};

/// The frames on one line, with " > " between them.
std::string to_string(const Stack& stack);

}  // namespace memtally

/// Equal frames hash alike.
template <>
struct std::hash<memtally::Frame> {
  size_t operator()(const memtally::Frame& frame) const;
};

/// Equal stacks hash alike, whether they were captured or supplied.
template <>
struct std::hash<memtally::Stack> {
  size_t operator()(const memtally::Stack& stack) const;
};
