#include "collect/heap/block_chunk.hpp"

#include <algorithm>
#include <bit>

namespace memtally::collect {

size_t Chunk::home_of(uint64_t key) const {
  return (key % kBytes * 0x9e3779b97f4a7c15 >> 32) & (entries_.size() - 1);
}

size_t Chunk::find_hashed(uint64_t key) const {
  size_t i = home_of(key);
  while (entries_[i] && !is_same(entries_[i], key)) i = (i + 1) & (entries_.size() - 1);
  return i;
}

Block Chunk::insert(const Block& block) {
  const auto is_taken = [&](uint64_t entry) { return entry && !is_same(entry, block.address); };
  while (is_direct_ && is_taken(entries_[place_of(block.address)])) {
    --spacing_bits_;
    make_direct();
  }
  uint64_t& entry = entries_[is_direct_ ? place_of(block.address) : find_hashed(block.address)];
  const Block old = entry ? unpack(entry) : Block{};
  entry = pack(block);
  live_bytes_ += block.bytes - old.bytes;
  count_ += !old.address;
  if (!is_direct_ && count_ >= entries_.size() / 2) make_hashed();
  return old;
}

Block Chunk::remove(uint64_t address) {
  if (Block found; is_direct_) {
    try_remove(address, [&](const Block& block) { found = block; });
    return found;
  }
  size_t hole = find_hashed(address);
  if (!entries_[hole]) return {};
  const Block block = unpack(entries_[hole]);
  // Moving later entries back keeps every probe sequence whole, so there are no tombstones.
  const size_t mask = entries_.size() - 1;
  for (size_t i = (hole + 1) & mask; entries_[i]; i = (i + 1) & mask) {
    if (((i - home_of(entries_[i])) & mask) < ((i - hole) & mask)) continue;
    entries_[hole] = entries_[i];
    hole = i;
  }
  entries_[hole] = 0;
  live_bytes_ -= block.bytes;
  if (--count_ < mask / 16) make_hashed();
  return block;
}

/// False, with nothing changed, if two blocks would share an entry.
bool Chunk::spread_directly() {
  std::vector<uint64_t> spread(kBytes >> spacing_bits_);
  for (const uint64_t entry : entries_) {
    if (entry && std::exchange(spread[place_of(entry)], entry)) return false;
  }
  entries_ = std::move(spread);
  return true;
}

void Chunk::make_direct() {
  while (spacing_bits_ >= kFinestSpacingBits && !spread_directly()) --spacing_bits_;
  if (spacing_bits_ < kFinestSpacingBits) return make_hashed();
  is_direct_ = true;
}

void Chunk::make_hashed() {
  const size_t size = std::max<size_t>(8, std::bit_ceil(2 * (size_t{count_} + 1)));
  const std::vector<uint64_t> old = std::exchange(entries_, std::vector<uint64_t>(size));
  is_direct_ = false;
  if (count_ == 0) return;
  for (const uint64_t entry : old) {
    if (entry) entries_[find_hashed(entry)] = entry;
  }
}

}  // namespace memtally::collect
