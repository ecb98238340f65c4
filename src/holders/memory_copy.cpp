#include "holders/memory_copy.hpp"

namespace memtally::holders {

void MemoryCopy::add_page(uint64_t address, std::span<const uint64_t, kPageWords> words, bool keeps_numbers) {
  if (address >= kAddressEnd) return;
  // Every load and store of a packed word takes 8 bytes, whatever its width.
  constexpr size_t kMaxWords = sizeof(Page) / 8 + kPageWords + 1, kStoreWords = 1 << 19;
  if (room_.size() < kMaxWords)
    room_ = {stores_.emplace_back(std::make_unique_for_overwrite<uint64_t[]>(kStoreWords)).get(),
             kStoreWords};
  Page* page = new (room_.data()) Page;
  char* const first = reinterpret_cast<char*>(page + 1);
  char* item = first;
  for (size_t group = 0; group < kGroups; ++group) {
    page->offsets[group] = static_cast<uint16_t>(item - first);
    uint64_t codes = 0;
    for (size_t i = 0; i < kGroupWords; ++i) {
      uint64_t word = words[group * kGroupWords + i];
      // Arithmetic in place of branches, which the data would defeat.
      word *= keeps_numbers | ((word > UINT16_MAX) & (word < kAddressEnd));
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
  pages_.at(address) = page;
  room_ = room_.subspan((sizeof(Page) + (item - first) + 7) / 8);
}

}  // namespace memtally::holders
