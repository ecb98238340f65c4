// Writes plain data in Python's pickle format, protocol 2. It names no class, so loading it runs no code.
#pragma once

#include <cstdint>
#include <ostream>
#include <string_view>

namespace memtally::report {

class PickleWriter {
 public:
  explicit PickleWriter(std::ostream& out) : out_(out) { out_ << "\x80\x02"; }
  void finish() { out_ << '.'; }

  void number(uint64_t value) {
    // It is signed, so the highest values need a further byte.
    const int bytes = value >> 31 == 0 ? 4 : value >> 63 == 0 ? 8 : 9;
    if (bytes == 4) {
      out_ << 'J';
    } else {
      out_ << '\x8a' << static_cast<char>(bytes);
    }
    little_endian(value, bytes);
  }
  void flag(bool value) { out_ << (value ? '\x88' : '\x89'); }
  /// It must be UTF-8.
  void text(std::string_view value) {
    out_ << 'X';
    little_endian(value.size(), 4);
    out_ << value;
  }
  /// Makes a tuple of the last two values.
  void pair() { out_ << '\x86'; }

  /// `fill` writes the items, or the keys and values in turn.
  void list(auto fill) { container("](", fill, 'e'); }
  void dict(auto fill) { container("}(", fill, 'u'); }

  /// Writes the value that `slot` was kept for, or else keeps the one that `write` writes. It starts at 0.
  void shared(uint32_t& slot, auto write) {
    const bool is_new = slot == 0;
    if (is_new) {
      write();
      slot = ++slots_;
    }
    out_ << (is_new ? 'r' : 'j');
    little_endian(slot - 1, 4);
  }

 private:
  void container(const char* begin, auto fill, char end) {
    out_ << begin;
    fill();
    out_ << end;
  }
  void little_endian(uint64_t value, int bytes) {
    for (; bytes > 0; --bytes, value >>= 8) out_ << static_cast<char>(value);
  }

  std::ostream& out_;
  uint32_t slots_ = 0;
};

}  // namespace memtally::report
