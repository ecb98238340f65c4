#include "holders/dwarf_expression.hpp"

#include <dwarf.h>

namespace memtally::holders {

std::vector<Piece> evaluate(std::span<const Dwarf_Op> expression, const NativeFrame& frame,
                            const MemoryCopy& memory) {
  using Value = std::optional<uint64_t>;
  const auto plus = [](Value value, uint64_t more) { return value ? Value(*value + more) : std::nullopt; };
  const auto in_register = [&](uint64_t number) {
    return number < frame.registers.size() ? frame.registers[number] : std::nullopt;
  };
  std::vector<Piece> pieces;
  // An expression that needs a deeper stack than this has an operation that is not known.
  Value top;
  bool is_in_memory = true, is_known = true;
  const auto finish = [&](uint64_t bytes) {
    if (top && is_known) pieces.push_back({is_in_memory, *top, bytes});
    top.reset();
    is_in_memory = is_known = true;
  };
  for (const Dwarf_Op& op : expression) {
    if ((op.atom >= DW_OP_reg0 && op.atom <= DW_OP_reg31) || op.atom == DW_OP_regx) {
      top = in_register(op.atom == DW_OP_regx ? op.number : op.atom - DW_OP_reg0);
      is_in_memory = false;
    } else if (op.atom >= DW_OP_breg0 && op.atom <= DW_OP_breg31) {
      top = plus(in_register(op.atom - DW_OP_breg0), op.number);
    } else if (op.atom == DW_OP_bregx) {
      top = plus(in_register(op.number), op.number2);
    } else if (op.atom == DW_OP_fbreg) {
      top = plus(frame.variable_base, op.number);
    } else if (op.atom == DW_OP_call_frame_cfa) {
      top = frame.address;
    } else if (op.atom == DW_OP_plus_uconst) {
      top = plus(top, op.number);
    } else if (op.atom == DW_OP_deref) {
      if (top) top = memory.word(*top);
    } else if (op.atom == DW_OP_stack_value) {
      is_in_memory = false;
    } else if (op.atom == DW_OP_piece) {
      finish(op.number);
    } else {
      is_known = false;
    }
  }
  finish(0);
  return pieces;
}

}  // namespace memtally::holders
