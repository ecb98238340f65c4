#include "probe/python/code_text.hpp"

#include "probe/imports/field.hpp"

namespace memtally::probe::python {
namespace {

using imports::field;
using LineTable = std::span<const uint8_t>;

/// Returns how many of the four bytes at `out` it has used.
size_t put_utf8(uint32_t point, char* out) {
  const bool is_escaped_byte = point >= 0xdc80 && point <= 0xdcff;
  if (point < 0x80 || is_escaped_byte) {
    *out = static_cast<char>(point);
    return 1;
  }
  const size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  for (size_t index = size - 1; index > 0; --index, point >>= 6)
    out[index] = static_cast<char>(0x80 | (point & 63));
  *out = static_cast<char>(0xf00 >> size | point);
  return size;
}

/// 3.10: pairs of a length in bytes and a change of line.
int line_from_pairs(LineTable table, int line, intptr_t instruction) {
  constexpr int kNoLine = -128;
  intptr_t end = 0;
  for (size_t at = 0; at + 1 < table.size(); at += 2) {
    const int change = table[at + 1] < 128 ? table[at + 1] : table[at + 1] - 256;
    if (change != kNoLine) line += change;
    end += table[at];
    if (instruction * 2 < end) return change == kNoLine ? 0 : line;
  }
  return 0;
}

/// Six bits a byte, lowest first, with the sign in the lowest bit of the whole.
int signed_varint(LineTable bytes) {
  unsigned value = 0;
  for (size_t at = 0; at < bytes.size() && at < 6; ++at) {
    value |= (bytes[at] & 63U) << (6 * at);
    if (!(bytes[at] & 64)) break;
  }
  return value & 1 ? -static_cast<int>(value >> 1) : static_cast<int>(value >> 1);
}

/// From 3.11: only an entry's first byte has the top bit set. It holds the entry's form and length.
int line_from_locations(LineTable table, int line, intptr_t instruction) {
  constexpr unsigned kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLong = 14, kNoLocation = 15;
  intptr_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    if (!(table[at] & 128)) continue;
    const unsigned form = table[at] >> 3 & 15;
    if (form == kNoColumns || form == kLong)
      line += signed_varint(table.subspan(at + 1));
    else if (form >= kSameLine && form <= kTwoLinesOn)
      line += static_cast<int>(form - kSameLine);
    end += (table[at] & 7) + 1;
    if (instruction < end) return form == kNoLocation ? 0 : line;
  }
  return 0;
}

}  // namespace

std::string_view text_of(const Layout& layout, const void* text, std::span<char> scratch) {
  const auto length = field<size_t>(text, layout.object_header + kTextLength);
  const uint32_t state = field<uint32_t>(text, layout.object_header + kTextState) >> layout.text.kind_bit;
  const uint32_t width = state & 7;
  const bool is_compact = state & 8, is_ascii = state & 16;
  const void* data = !is_compact
                         ? field(text, layout.text.compact_size)
                         : &field<char>(text, is_ascii ? layout.text.ascii_size : layout.text.compact_size);
  if (!data) return {};
  if (is_ascii) return {static_cast<const char*>(data), length};

  size_t used = 0;
  for (size_t index = 0; index < length && used + 4 <= scratch.size(); ++index) {
    const uint32_t point = width == 1   ? field<uint8_t>(data, index)
                           : width == 2 ? field<uint16_t>(data, index * 2)
                                        : field<uint32_t>(data, index * 4);
    used += put_utf8(point, &scratch[used]);
  }
  return {scratch.data(), used};
}

uint32_t line_of(const Layout& layout, const void* code, intptr_t instruction) {
  const int first_line = field<int>(code, layout.code.first_line);
  if (instruction < 0) return first_line;
  const void* bytes = field(code, layout.code.line_table);
  const LineTable table(&field<uint8_t>(bytes, layout.object_header + kBytesData),
                        field<size_t>(bytes, layout.object_header + kBytesSize));
  const int line = layout.chain == FrameChain::objects ? line_from_pairs(table, first_line, instruction)
                                                       : line_from_locations(table, first_line, instruction);
  return line > 0 ? line : 0;
}

}  // namespace memtally::probe::python
