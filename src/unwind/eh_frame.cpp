#include "unwind/eh_frame.hpp"

#include <array>

namespace memtally::unwind {
namespace {

using ColumnKind = Column::Kind;

DwarfReader read_at(const Module& module, uintptr_t address) {
  return {address, address + module.readable_bytes(address)};
}

/// A CIE or an FDE, without its length.
DwarfReader entry_at(const Module& module, uintptr_t address) {
  DwarfReader reader = read_at(module, address);
  return reader.take(reader.fixed<uint32_t>());
}

/// The last FDE that starts at or before `address`, by the sorted table that the linker made.
std::optional<uintptr_t> search_table(const Module& module, uintptr_t address) {
  constexpr uint8_t kHeaderRelativeInt32 = 0x3b;
  struct TableEntry {
    int32_t start;
    int32_t fde;
  };
  const uintptr_t base = module.eh_frame_hdr();
  DwarfReader header = read_at(module, base);
  const auto [version, frame_encoding, count_encoding, table_encoding] =
      header.fixed<std::array<uint8_t, 4>>();
  if (version != 1 || table_encoding != kHeaderRelativeInt32) return {};
  header.number(frame_encoding);
  const auto count = static_cast<uint32_t>(header.number(count_encoding));
  const DwarfReader table = header.take(count * sizeof(TableEntry));
  if (header.failed()) return {};

  std::optional<uintptr_t> found;
  for (size_t low = 0, high = count; low < high;) {
    const size_t middle = (low + high) / 2;
    DwarfReader rest = table;
    rest.take(middle * sizeof(TableEntry));
    const auto entry = rest.fixed<TableEntry>();
    if (base + entry.start <= address) {
      found = base + entry.fde;
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return found;
}

struct Cie {
  uint64_t code_factor = 0;
  int64_t data_factor = 0;
  uint64_t return_register = 0;
  uint8_t pointer_encoding = 0;
  bool has_augmentation_data = false;
  bool is_signal_frame = false;
  DwarfReader instructions;
};

Cie read_cie(DwarfReader reader) {
  Cie cie;
  if (reader.fixed<uint32_t>() != 0) reader.fail();
  const auto version = reader.fixed<uint8_t>();
  DwarfReader letters = reader;
  while (reader.fixed<char>() != 0) continue;
  cie.code_factor = reader.uleb();
  cie.data_factor = reader.sleb();
  cie.return_register = version == 1 ? reader.fixed<uint8_t>() : reader.uleb();

  DwarfReader data;
  for (char letter = letters.fixed<char>(); letter != 0; letter = letters.fixed<char>()) {
    switch (letter) {
      case 'z':
        cie.has_augmentation_data = true;
        data = reader.take(reader.uleb());
        break;
      case 'R': cie.pointer_encoding = data.fixed<uint8_t>(); break;
      case 'P': data.number(data.fixed<uint8_t>()); break;
      case 'L': data.fixed<uint8_t>(); break;
      case 'S': cie.is_signal_frame = true; break;
      case 'B':         // AArch64: return addresses are signed with the second key.
      case 'G': break;  // AArch64: the frame uses memory tags.
      default: reader.fail();
    }
  }
  if (data.failed() || cie.return_register >= kRegisterCount) reader.fail();
  cie.instructions = reader;
  return cie;
}

/// Runs call frame instructions (DWARF 5, section 6.4.2) until they pass the target address.
class RowMachine {
 public:
  /// Expressions are found by their distance from `base`.
  RowMachine(const Cie& cie, uintptr_t base, uintptr_t start, uintptr_t target)
      : cie_(cie), base_(base), location_(start), target_(target) {}

  std::optional<Row> run(DwarfReader fde_instructions) {
    row_.is_signal_frame = cie_.is_signal_frame;
    row_.return_register = static_cast<uint8_t>(cie_.return_register);
    if (!execute_all(cie_.instructions)) return {};
    initial_ = row_;
    if (!execute_all(fde_instructions)) return {};
    return row_;
  }

 private:
  bool execute_all(DwarfReader code) {
    while (!code.at_end() && location_ <= target_) execute(code);
    return !code.failed();
  }

  void execute(DwarfReader& code) {
    const auto opcode = code.fixed<uint8_t>();
    const uint8_t operand = opcode & 0x3f;
    switch (opcode >> 6) {
      case 1: return advance(operand);
      case 2: return save(operand, code.uleb());
      case 3: return restore(operand);
      default: break;
    }
    switch (opcode) {
      case 0x00: return;                                                   // nop
      case 0x01: location_ = code.pointer(cie_.pointer_encoding); return;  // set_loc
      case 0x02: return advance(code.fixed<uint8_t>());                    // advance_loc1
      case 0x03: return advance(code.fixed<uint16_t>());                   // advance_loc2
      case 0x04: return advance(code.fixed<uint32_t>());                   // advance_loc4
      case 0x0a: return remember(code);                                    // remember_state
      case 0x0b: return recall(code);                                      // restore_state
      case 0x0e: return define_cfa(row_.cfa.reg, code.uleb());             // def_cfa_offset
      case 0x0f: row_.cfa = expression(code, false); return;               // def_cfa_expression
      case 0x13: return define_cfa(row_.cfa.reg, factored(code.sleb()));   // def_cfa_offset_sf
      case 0x2d: return;                                                   // AARCH64_negate_ra_state
      case 0x2e: code.uleb(); return;                                      // GNU_args_size
      default: return execute_on_register(opcode, code.uleb(), code);
    }
  }

  void execute_on_register(uint8_t opcode, uint64_t reg, DwarfReader& code) {
    switch (opcode) {
      case 0x05: return save(reg, code.uleb());                                       // offset_extended
      case 0x06: return restore(reg);                                                 // restore_extended
      case 0x07: return set(reg, {ColumnKind::undefined});                            // undefined
      case 0x08: return set(reg, {ColumnKind::unchanged});                            // same_value
      case 0x0c: return define_cfa(reg, code.uleb());                                 // def_cfa
      case 0x0d: return define_cfa(reg, row_.cfa.offset);                             // def_cfa_register
      case 0x10: return set(reg, expression(code, true));                             // expression
      case 0x11: return save(reg, code.sleb());                                       // offset_extended_sf
      case 0x12: return define_cfa(reg, factored(code.sleb()));                       // def_cfa_sf
      case 0x09: return set(reg, column(ColumnKind::register_plus, code.uleb(), 0));  // register
      case 0x14: return set(reg, column(ColumnKind::cfa_plus, 0, factored(code.uleb())));  // val_offset
      case 0x15: return set(reg, column(ColumnKind::cfa_plus, 0, factored(code.sleb())));  // val_offset_sf
      case 0x16: return set(reg, expression(code, false));                                 // val_expression
      default: code.fail();
    }
  }

  /// Takes an expression from `instructions`. If `gives_address`, the value lies at its result. The usual
  /// one, from functions that realign their stack, loads from a register plus a constant, and is recognised
  /// here.
  Column expression(DwarfReader& instructions, bool gives_address) const {
    constexpr uint8_t kFirstBaseRegister = 0x70;
    constexpr uint8_t kDereference = 0x06;
    const uintptr_t start = instructions.position();
    DwarfReader code = instructions.take(instructions.uleb());
    const auto reg = static_cast<uint8_t>(code.fixed<uint8_t>() - kFirstBaseRegister);
    const int64_t offset = code.sleb();
    if (!gives_address && code.fixed<uint8_t>() != kDereference) code.fail();
    if (reg < 32 && !code.failed() && code.at_end()) return column(ColumnKind::at_register_plus, reg, offset);
    return column(gives_address ? ColumnKind::at_expression : ColumnKind::expression, 0, start - base_);
  }

  static Column column(ColumnKind kind, uint64_t reg, uint64_t offset) {
    const Column narrow{kind, static_cast<uint8_t>(reg), static_cast<int32_t>(offset)};
    const bool fits = narrow.reg == reg && narrow.offset == static_cast<int64_t>(offset);
    return fits ? narrow : Column{ColumnKind::other};
  }

  uint64_t factored(uint64_t offset) const { return offset * static_cast<uint64_t>(cie_.data_factor); }
  void advance(uint64_t delta) { location_ += delta * cie_.code_factor; }
  void define_cfa(uint64_t reg, uint64_t offset) {
    row_.cfa = column(ColumnKind::register_plus, reg, offset);
  }
  void save(uint64_t reg, uint64_t offset) { set(reg, column(ColumnKind::at_cfa_plus, 0, factored(offset))); }

  void set(uint64_t reg, Column value) {
    if (reg < kRegisterCount) row_.registers[reg] = value;
  }
  void restore(uint64_t reg) {
    if (reg < kRegisterCount) set(reg, initial_.registers[reg]);
  }
  void remember(DwarfReader& code) {
    if (remembered_count_ == remembered_.size()) return code.fail();
    remembered_[remembered_count_++] = row_;
  }
  void recall(DwarfReader& code) {
    if (remembered_count_ == 0) return code.fail();
    row_ = remembered_[--remembered_count_];
  }

  const Cie& cie_;
  uintptr_t base_;
  uintptr_t location_;
  uintptr_t target_;
  Row row_;
  Row initial_;
  std::array<Row, 4> remembered_;
  size_t remembered_count_ = 0;
};

}  // namespace

std::optional<Row> find_row(const Module& module, uintptr_t address) {
  const std::optional<uintptr_t> fde_address = search_table(module, address);
  if (!fde_address) return {};
  DwarfReader fde = entry_at(module, *fde_address);
  const uintptr_t cie_pointer = fde.position();
  const Cie cie = read_cie(entry_at(module, cie_pointer - fde.fixed<uint32_t>()));
  const uintptr_t start = fde.pointer(cie.pointer_encoding);
  if (address - start >= fde.number(cie.pointer_encoding)) return {};
  if (cie.has_augmentation_data) fde.take(fde.uleb());
  return RowMachine(cie, module.eh_frame_hdr(), start, address).run(fde);
}

DwarfReader expression_of(const Module& module, Column column) {
  DwarfReader reader = read_at(module, module.eh_frame_hdr() + column.offset);
  return reader.take(reader.uleb());
}

}  // namespace memtally::unwind
