#include "collect/block_table.hpp"

namespace memtally::collect {

void Chunk::rehash(size_t size) {
  const std::vector<uint64_t> old = std::exchange(entries_, std::vector<uint64_t>(size));
  mask_ = static_cast<uint32_t>(size - 1);
  for (const uint64_t entry : old) {
    if (entry) entries_[find(entry)] = entry;
  }
}

Chunk& BlockTable::add_chunk(uint64_t address) {
  return chunks_.try_emplace(address >> Chunk::kAddressBits, address - address % Chunk::kBytes).first->second;
}

Block BlockTable::insert_large(const Block& block) {
  const Block old = remove_large(block.address);
  large_.emplace(block.address, Large{block.bytes, block.row, block.allocated_ms});
  return old;
}

Block BlockTable::remove_large(uint64_t address) {
  const auto found = large_.find(address);
  if (found == large_.end()) return {};
  const Large large = found->second;
  large_.erase(found);
  return {address, large.bytes, large.row, large.allocated_ms};
}

}  // namespace memtally::collect
