// Steps through the calling thread's frames by any unwind table, keeping every register and caching nothing.
//
// libgcc's unwinder does the same, but trusts the tables and the stack. This one asks the kernel before it
// reads.
#pragma once

#include <cstdint>
#include <optional>

#include "unwind/code.hpp"
#include "unwind/processor.hpp"

namespace memtally::unwind {

#ifdef MEMTALLY_OWN_UNWINDER

class FrameCursor {
 public:
  /// Starts at the frame of the function into which this is inlined, and is good until that returns.
  [[gnu::always_inline]] FrameCursor() : ip_(read_registers(registers_)), code_(find_code(ip_)) {}

  /// As in Registers.
  uintptr_t ip() const { return ip_; }
  uintptr_t sp() const { return registers_[kStackPointer]; }
  /// Whether a signal handler, and not a call, lies inside this frame.
  bool is_interrupted() const { return is_interrupted_; }

  /// Moves to the caller. False if there is none.
  bool step();

 private:
  using Value = std::optional<uintptr_t>;

  Value step_by_row(AllRegisters& caller);
  Value step_out_of_handler(AllRegisters& caller);
  Value value_of(Column column, uintptr_t cfa);
  Value evaluate(DwarfReader code, uintptr_t cfa);
  Value load(Value address);

  AllRegisters registers_{};
  uintptr_t ip_;
  Code code_;
  uintptr_t readable_page_ = UINTPTR_MAX;
  bool is_interrupted_ = false;
};

#endif

}  // namespace memtally::unwind
