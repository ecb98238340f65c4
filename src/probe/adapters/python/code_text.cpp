#include "probe/adapters/python/code_text.hpp"

#include <algorithm>

#include "probe/adapters/python/interpreter.hpp"
#include "probe/runtime/imports/field.hpp"
#include "probe/runtime/utf8.hpp"

namespace memtally::probe::python {
namespace {

using imports::field;
using LineTable = std::span<const uint8_t>;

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

/// The start of an entry in a table of locations, and what the entries before it come to.
struct Bookmark {
  const void* code;
  uint32_t generation;
  int line;
  size_t at;
  intptr_t instruction;
};
/// A module's body is long and runs from top to bottom, so each line is found from the one before.
constinit thread_local std::array<Bookmark, 4> bookmarks{};

/// From 3.11: only an entry's first byte has the top bit set. It holds the entry's form and length.
int line_from_locations(LineTable table, Bookmark& from, intptr_t instruction) {
  constexpr unsigned kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLong = 14, kNoLocation = 15;
  int line = from.line;
  intptr_t begin = from.instruction;
  for (size_t at = from.at; at < table.size(); ++at) {
    if (!(table[at] & 128)) continue;
    const unsigned form = table[at] >> 3 & 15;
    int change = 0;
    if (form == kNoColumns || form == kLong)
      change = signed_varint(table.subspan(at + 1));
    else if (form >= kSameLine && form <= kTwoLinesOn)
      change = static_cast<int>(form - kSameLine);
    const intptr_t end = begin + (table[at] & 7) + 1;
    if (instruction < end) {
      from = {from.code, from.generation, line, at, begin};
      return form == kNoLocation ? 0 : line + change;
    }
    line += change;
    begin = end;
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
  for (size_t index = 0; index < length && used + kWidestUtf8 <= scratch.size(); ++index) {
    const uint32_t point = width == 1   ? field<uint8_t>(data, index)
                           : width == 2 ? field<uint16_t>(data, index * 2)
                                        : field<uint32_t>(data, index * 4);
    const bool is_escaped_byte = point >= 0xdc80 && point <= 0xdcff;
    if (is_escaped_byte)
      scratch[used++] = static_cast<char>(point);
    else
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
  if (layout.chain == FrameChain::objects)
    return std::max(line_from_pairs(table, first_line, instruction), 0);

  constexpr size_t kShortTableBytes = 256;
  Bookmark start{code, code_generation(code), first_line};
  Bookmark& from = table.size() <= kShortTableBytes ? start : bookmarks[table.size() % bookmarks.size()];
  if (from.code != code || from.generation != start.generation || from.instruction > instruction)
    from = start;
  return std::max(line_from_locations(table, from, instruction), 0);
}

}  // namespace memtally::probe::python
