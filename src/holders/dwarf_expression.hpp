// Evaluates the DWARF expressions that say where a register was saved, or where a variable is.
#pragma once

#include <elfutils/libdw.h>

#include <optional>
#include <span>
#include <vector>

#include "holders/scene.hpp"

namespace memtally::holders {

/// One call on a native stack.
struct NativeFrame {
  std::array<std::optional<uint64_t>, Thread::kRegisters> registers;
  uint64_t call = 0;                ///< An address inside the instruction that it is at.
  std::optional<uint64_t> address;  ///< DWARF's canonical frame address.
  std::optional<uint64_t> variable_base;
};

/// A variable, or a part of one.
struct Piece {
  bool is_in_memory = false;
  uint64_t value = 0;  ///< Its address if it is in memory.
  uint64_t bytes = 0;  ///< 0 for all of the variable.
};

/// The pieces that can be found. Only the operations that compilers use for pointers are known.
std::vector<Piece> evaluate(std::span<const Dwarf_Op> expression, const NativeFrame& frame,
                            const MemoryCopy& memory);

}  // namespace memtally::holders
