#include "holders/memory_copy.hpp"

#include <sys/mman.h>

namespace memtally::holders {

uint64_t MemoryCopy::packed_word(const Page& page, uint64_t address) {
  const size_t index = address % kPageBytes / 8;
  return unpack(page.item(index), page.width_code(index), address);
}

void MemoryCopy::add_page(uint64_t address, std::span<const uint64_t, kPageWords> words) {
  if (address >= kAddressEnd) return;
  // Every load and store of a packed word takes 8 bytes, whatever its width.
  constexpr size_t kMaxWords = sizeof(Page) / 8 + kPageWords + 1, kStoreBytes = 2 << 20;
  if (room_.size() < kMaxWords) {
    auto* store = static_cast<uint64_t*>(std::aligned_alloc(kStoreBytes, kStoreBytes));
    if (!store) throw std::bad_alloc();
    // Faulting small pages in would be most of the pause.
    madvise(store, kStoreBytes, MADV_HUGEPAGE);
    room_ = {stores_.emplace_back(store).get(), kStoreBytes / 8};
  }
  if (form_ == Form::plain) {
    std::ranges::copy(words, room_.begin());
    pages_.at(address) = reinterpret_cast<uintptr_t>(room_.data()) | kPlain;
    room_ = room_.subspan(kPageWords);
    return;
  }
  const bool keeps_numbers = form_ == Form::packed;
  Page* page = new (room_.data()) Page;
  char* const first = reinterpret_cast<char*>(page + 1);
  char* item = first;
  for (size_t group = 0; group < kGroups; ++group) {
    page->offsets[group] = static_cast<uint16_t>(item - first);
    uint64_t codes = 0;
    for (size_t i = 0; i < kGroupWords; ++i) {
      uint64_t word = words[group * kGroupWords + i];
      // Arithmetic in place of branches, which the data would defeat.
      word *= keeps_numbers | may_be_address(word);
      const uint64_t is_large = word > UINT16_MAX;
      const uint64_t is_far = (word - address + (uint64_t{1} << 31)) >> 32 != 0;
      const uint64_t code = (word != 0) + is_large + (is_large & is_far);
      const uint64_t packed = word - (address & -(is_large & ~is_far));
      std::memcpy(item, &packed, sizeof packed);
      item += kWidths[code];
      codes |= code << 2 * i;
    }
    page->codes[group] = codes;
  }
  pages_.at(address) = reinterpret_cast<uintptr_t>(page);
  room_ = room_.subspan((sizeof(Page) + (item - first) + 7) / 8);
}

}  // namespace memtally::holders
