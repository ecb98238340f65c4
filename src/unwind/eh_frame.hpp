// Decodes the row of a module's .eh_frame that applies at one address.
//
// Nothing here allocates, and whatever the tables hold, nothing outside the module's readable segments is
// read.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "unwind/dwarf_reader.hpp"
#include "unwind/module.hpp"
#include "unwind/processor.hpp"

namespace memtally::unwind {

/// How to find one value of the caller.
struct Column {
  enum class Kind : uint8_t {
    unchanged,
    undefined,
    register_plus,     ///< reg + offset
    cfa_plus,          ///< CFA + offset
    at_cfa_plus,       ///< *(CFA + offset)
    at_register_plus,  ///< *(reg + offset)
    expression,        ///< What the DWARF expression at eh_frame_hdr + offset gives.
    at_expression,     ///< The word at that address.
    other,
  };
  Kind kind = Kind::unchanged;
  uint8_t reg = 0;
  int32_t offset = 0;
  bool operator==(const Column&) const = default;
};

struct Row {
  Column cfa;  ///< The canonical frame address: the caller's stack pointer.
  std::array<Column, kRegisterCount> registers;
  uint8_t return_register = 0;
  bool is_signal_frame = false;

  const Column& return_address() const { return registers[return_register]; }
};

/// Nothing if the module has no entry for `address`, or one that makes no sense.
std::optional<Row> find_row(const Module& module, uintptr_t address);

/// The instructions of a column that is an expression.
DwarfReader expression_of(const Module& module, Column column);

}  // namespace memtally::unwind
