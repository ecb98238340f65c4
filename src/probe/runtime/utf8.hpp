// UTF-8 by hand: libc's conversions depend on the program's locale, and may allocate.
#pragma once

#include <cstddef>
#include <cstdint>

namespace memtally::probe {

constexpr size_t kWidestUtf8 = 4;

/// Returns how many of the kWidestUtf8 bytes at `out` it has used.
inline size_t put_utf8(uint32_t point, char* out) {
  if (point < 0x80) {
    *out = static_cast<char>(point);
    return 1;
  }
  if (point > 0x10ffff) point = 0xfffd;
  const size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
  for (size_t index = size - 1; index > 0; --index, point >>= 6)
    out[index] = static_cast<char>(0x80 | (point & 63));
  *out = static_cast<char>(0xf00 >> size | point);
  return size;
}

}  // namespace memtally::probe
