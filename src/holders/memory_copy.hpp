// A compact copy of some pages of a process. What was not copied reads as zero.
//
// Most words are zero, a small count, or a pointer to somewhere near. So a word takes 0, 2, 4 or 8 bytes, and
// two bits say which. That halves a heap of Python objects, and any word can still be read without unpacking
// its page.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

#include "holders/page_map.hpp"

namespace memtally::holders {

class MemoryCopy {
 public:
  static constexpr size_t kPageWords = kPageBytes / 8;

  enum class Form {
    plain,  ///< Packing takes as long as copying does, and slows the search, so a small copy does without.
    packed,
    addresses,  ///< Packed, with zero for each word that cannot be an address.
  };
  MemoryCopy() = default;
  explicit MemoryCopy(Form form) : form_(form) {}

  void add_page(uint64_t address, std::span<const uint64_t, kPageWords> words);
  bool has_page(uint64_t address) const { return pages_.get(address) != 0; }

  /// The aligned word that contains `address`.
  [[gnu::always_inline]] uint64_t word(uint64_t address) const {
    const uintptr_t entry = pages_.get(address);
    if (entry & kPlain) return plain(entry)[address % kPageBytes / 8];
    return entry != 0 ? packed_word(*reinterpret_cast<const Page*>(entry), address) : 0;
  }
  /// A field that lies within one aligned word.
  template <class Field>
  Field field(uint64_t address) const {
    return static_cast<Field>(word(address) >> address % 8 * 8);
  }

  /// Calls `visit(address, word)` for the whole, aligned words in that range that may be addresses.
  void for_each_address(uint64_t begin, uint64_t end, auto&& visit) const {
    end = std::min(end, kAddressEnd) / 8 * 8;
    for (uint64_t at = (std::min(begin, end) + 7) / 8 * 8; at < end;) {
      const uint64_t stop = std::min(end, (at | (kPageBytes - 1)) + 1);
      const uintptr_t entry = pages_.get(at);
      if (entry & kPlain) {
        for (; at < stop; at += 8) {
          if (const uint64_t word = plain(entry)[at % kPageBytes / 8]; may_be_address(word)) visit(at, word);
        }
      } else if (const auto* page = reinterpret_cast<const Page*>(entry)) {
        for (const char* item = page->item(at % kPageBytes / 8); at < stop; at += 8) {
          const unsigned code = page->width_code(at % kPageBytes / 8);
          if (const uint64_t word = unpack(item, code, at); may_be_address(word)) visit(at, word);
          item += kWidths[code];
        }
      }
      at = stop;
    }
  }

 private:
  /// By code: zero, a small number, the distance from its page, and the whole word.
  static constexpr std::array<uint8_t, 4> kWidths{0, 2, 4, 8};
  static constexpr size_t kGroupWords = 32;
  static constexpr size_t kGroups = kPageWords / kGroupWords;

  /// The packed words follow it.
  struct Page {
    std::array<uint64_t, kGroups> codes;
    std::array<uint16_t, kGroups> offsets;

    unsigned width_code(size_t index) const {
      return codes[index / kGroupWords] >> index % kGroupWords * 2 & 3;
    }
    const char* item(size_t index) const {
      constexpr uint64_t kLowBits = 0x5555555555555555, kLowPairs = 0x3333333333333333;
      const uint64_t before = codes[index / kGroupWords] & ((uint64_t{1} << index % kGroupWords * 2) - 1);
      // Half of a width is the code itself, and one more for the last. These are summed side by side.
      const uint64_t whole = before & before >> 1 & kLowBits;
      const uint64_t pairs =
          (before & kLowPairs) + (before >> 2 & kLowPairs) + (whole & kLowPairs) + (whole >> 2 & kLowPairs);
      const uint64_t bytes = (pairs & 0x0f0f0f0f0f0f0f0f) + (pairs >> 4 & 0x0f0f0f0f0f0f0f0f);
      return reinterpret_cast<const char*>(this + 1) + offsets[index / kGroupWords] +
             2 * (bytes * 0x0101010101010101 >> 56);
    }
  };

  static uint64_t unpack(const char* item, unsigned code, uint64_t address) {
    uint64_t bytes = 0;
    std::memcpy(&bytes, item, sizeof bytes);
    const std::array<uint64_t, 4> values{0, static_cast<uint16_t>(bytes),
                                         address / kPageBytes * kPageBytes + static_cast<int32_t>(bytes),
                                         bytes};
    return values[code];
  }

  static uint64_t packed_word(const Page& page, uint64_t address);
  static bool may_be_address(uint64_t word) {
    return word - (UINT16_MAX + 1) < kAddressEnd - (UINT16_MAX + 1);
  }

  /// An entry of `pages_` is the address of a Page, or with this bit that of plain words.
  static constexpr uintptr_t kPlain = 1;
  static const uint64_t* plain(uintptr_t entry) { return reinterpret_cast<const uint64_t*>(entry - kPlain); }

  PageMap<uintptr_t> pages_;
  Form form_ = Form::plain;
  std::vector<std::unique_ptr<uint64_t, Free>> stores_;
  std::span<uint64_t> room_;
};

}  // namespace memtally::holders
