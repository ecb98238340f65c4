#include "unwind/frame_cursor.hpp"

#include <ucontext.h>

#include <csignal>

#include "unwind/readable.hpp"

#ifdef MEMTALLY_OWN_UNWINDER

namespace memtally::unwind {
namespace {

/// The operations of DWARF 5, section 2.5.1, that take two values and that compilers use in unwind tables.
std::optional<uintptr_t> apply_operator(uint8_t opcode, uintptr_t left, uintptr_t right) {
  switch (opcode) {
    case 0x1a: return left & right;
    case 0x1c: return left - right;
    case 0x1e: return left * right;
    case 0x21: return left | right;
    case 0x22: return left + right;
    case 0x24: return left << right % 64;
    case 0x2a: return static_cast<intptr_t>(left) >= static_cast<intptr_t>(right);
    default: return {};
  }
}

/// Nothing if the operation is not one that pushes a constant.
std::optional<uintptr_t> read_constant(uint8_t opcode, DwarfReader& code) {
  constexpr uint8_t kFirstLiteral = 0x30, kLastLiteral = 0x4f;
  if (opcode >= kFirstLiteral && opcode <= kLastLiteral) return opcode - kFirstLiteral;
  switch (opcode) {
    case 0x08: return code.fixed<uint8_t>();
    case 0x09: return code.fixed<int8_t>();
    case 0x0a: return code.fixed<uint16_t>();
    case 0x0b: return code.fixed<int16_t>();
    case 0x0c: return code.fixed<uint32_t>();
    case 0x0d: return code.fixed<int32_t>();
    case 0x10: return code.uleb();
    case 0x11: return code.sleb();
    default: return {};
  }
}

}  // namespace

FrameCursor::Value FrameCursor::load(Value address) {
  if (!address || *address % kWord != 0) return {};
  const uintptr_t page = *address & -kSmallestPage;
  if (page != readable_page_ && !is_readable(page, page + 1)) return {};
  readable_page_ = page;
  return load_word(*address);
}

FrameCursor::Value FrameCursor::evaluate(DwarfReader code, uintptr_t cfa) {
  constexpr uint8_t kDereference = 0x06, kAddConstant = 0x23, kFirstBaseRegister = 0x70;
  std::array<uintptr_t, 8> stack{cfa};
  size_t depth = 1;
  while (!code.at_end()) {
    const auto opcode = code.fixed<uint8_t>();
    Value result;
    if (static_cast<uint8_t>(opcode - kFirstBaseRegister) < registers_.size()) {
      result = registers_[opcode - kFirstBaseRegister] + code.sleb();
    } else if (opcode == kDereference) {
      result = load(stack[--depth]);
    } else if (opcode == kAddConstant) {
      result = stack[--depth] + code.uleb();
    } else if (result = read_constant(opcode, code); !result && depth >= 2) {
      depth -= 2;
      result = apply_operator(opcode, stack[depth], stack[depth + 1]);
    }
    if (!result || depth == stack.size()) return {};
    stack[depth++] = *result;
  }
  return code.failed() ? Value() : stack[depth - 1];
}

FrameCursor::Value FrameCursor::value_of(Column column, uintptr_t cfa) {
  const auto from_register = [&] {
    return column.reg < registers_.size() ? Value(registers_[column.reg] + column.offset) : Value();
  };
  switch (column.kind) {
    case Column::Kind::register_plus: return from_register();
    case Column::Kind::at_register_plus: return load(from_register());
    case Column::Kind::cfa_plus: return cfa + column.offset;
    case Column::Kind::at_cfa_plus: return load(cfa + column.offset);
    case Column::Kind::expression: return evaluate(expression_of(code_.module, column), cfa);
    case Column::Kind::at_expression: return load(evaluate(expression_of(code_.module, column), cfa));
    default: return {};
  }
}

/// Returns the caller's ip. A register that cannot be found becomes 0, which leads to no readable frame.
FrameCursor::Value FrameCursor::step_by_row(AllRegisters& caller) {
  const Row& row = code_.row;
  const Value cfa = value_of(row.cfa, 0);
  if (!cfa) return {};
  caller[kStackPointer] = *cfa;
  for (size_t reg = 0; reg < caller.size(); ++reg) {
    if (row.registers[reg].kind != Column::Kind::unchanged)
      caller[reg] = value_of(row.registers[reg], *cfa).value_or(0);
  }
#ifdef __x86_64__
  // The return address is no real register here, so a table must say where it is.
  if (row.return_address().kind == Column::Kind::unchanged) return {};
#endif
  return plain_address(caller[row.return_register]);
}

FrameCursor::Value FrameCursor::step_out_of_handler([[maybe_unused]] AllRegisters& caller) {
#ifdef __aarch64__
  // x0 to x30, sp and pc follow each other, in the order of their DWARF numbers.
  const uintptr_t saved = sp() + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
  for (size_t reg = 0; reg < caller.size(); ++reg) caller[reg] = load(saved + reg * kWord).value_or(0);
  return load(saved + caller.size() * kWord);
#else
  return {};
#endif
}

bool FrameCursor::step() {
  const bool is_signal_return = code_.kind == Code::Kind::signal_return;
  if (!is_signal_return && code_.kind != Code::Kind::described) return false;
  AllRegisters caller = registers_;
  const Value ip = is_signal_return ? step_out_of_handler(caller) : step_by_row(caller);
  if (!ip || *ip == 0 || (*ip == ip_ && caller[kStackPointer] == sp())) return false;

  is_interrupted_ = is_signal_return || code_.row.is_signal_frame;
  registers_ = caller;
  ip_ = *ip + is_interrupted_;
  code_ = find_code(ip_);
  return code_.kind != Code::Kind::none;
}

}  // namespace memtally::unwind

#endif
