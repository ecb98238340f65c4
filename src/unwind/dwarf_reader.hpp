// Reads DWARF's number formats. A read past the end gives zero and marks the reader as failed.
#pragma once

#include <cstdint>
#include <cstring>

namespace memtally::unwind {

class DwarfReader {
 public:
  DwarfReader() = default;
  DwarfReader(uintptr_t position, uintptr_t end) : position_(position), end_(end), failed_(position > end) {}

  uintptr_t position() const { return position_; }
  bool failed() const { return failed_; }
  bool at_end() const { return failed_ || position_ == end_; }
  void fail() { failed_ = true; }

  /// Splits off the next `bytes`.
  DwarfReader take(uint64_t bytes) {
    if (failed_ || bytes > end_ - position_) {
      fail();
      return *this;
    }
    position_ += bytes;
    return {position_ - bytes, position_};
  }

  template <class T>
  T fixed() {
    T value{};
    const DwarfReader bytes = take(sizeof value);
    if (!failed_) std::memcpy(&value, reinterpret_cast<const void*>(bytes.position_), sizeof value);
    return value;
  }

  uint64_t uleb() { return leb(false); }
  int64_t sleb() { return static_cast<int64_t>(leb(true)); }

  /// A pointer in one of the DW_EH_PE encodings that compilers use for code addresses.
  uintptr_t pointer(uint8_t encoding) {
    constexpr uint8_t kPcRelative = 0x10;
    const uint8_t relation = encoding & 0x70;
    if (relation != 0 && relation != kPcRelative) fail();
    const uintptr_t base = relation == kPcRelative ? position_ : 0;
    return base + number(encoding);
  }

  uint64_t number(uint8_t encoding) {
    switch (encoding & 0x0f) {
      case 0x00: return fixed<uintptr_t>();
      case 0x01: return uleb();
      case 0x02: return fixed<uint16_t>();
      case 0x03: return fixed<uint32_t>();
      case 0x04: return fixed<uint64_t>();
      case 0x09: return sleb();
      case 0x0a: return fixed<int16_t>();
      case 0x0b: return fixed<int32_t>();
      case 0x0c: return fixed<int64_t>();
      default: fail(); return 0;
    }
  }

 private:
  uint64_t leb(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
      const auto byte = fixed<uint8_t>();
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      shift += 7;
      if (byte & 0x80) continue;
      if (is_signed && (byte & 0x40) && shift < 64) value |= ~uint64_t{0} << shift;
      return value;
    }
    fail();
    return 0;
  }

  uintptr_t position_ = 0;
  uintptr_t end_ = 0;
  bool failed_ = false;
};

}  // namespace memtally::unwind
