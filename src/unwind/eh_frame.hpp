// Decodes the row of a module's .eh_frame that applies at one address.
//
// Only three columns are kept: the canonical frame address (CFA), the frame pointer and the return address.
// Nothing here allocates, and whatever the tables hold, nothing outside the module is read.
#pragma once

#include <cstdint>
#include <optional>

#include "unwind/module.hpp"

namespace memtally::unwind {

/// How to find one value of the caller.
struct Column {
  enum class Kind : uint8_t {
    unchanged,
    undefined,
    register_plus,     ///< reg + offset
    at_cfa_plus,       ///< *(CFA + offset)
    at_register_plus,  ///< *(reg + offset)
    other,
  };
  Kind kind = Kind::unchanged;
  uint8_t reg = 0;
  int32_t offset = 0;
  bool operator==(const Column&) const = default;
};

struct Row {
  Column cfa;
  Column frame_pointer;
  Column return_address;
  bool is_signal_frame = false;
};

/// Nothing if the module has no entry for `address`, or one that makes no sense.
std::optional<Row> find_row(const Module& module, uintptr_t address, unsigned frame_pointer_register);

}  // namespace memtally::unwind
