#include "collect/heap/block_table.hpp"

namespace memtally::collect {

BlockTable::Entry* BlockTable::find_entry(uint64_t address) {
  if (Entry* entry = recent_entry(address)) return entry;
  const auto found = chunks_.find(address >> Chunk::kAddressBits);
  if (found == chunks_.end()) return nullptr;
  return recent_place(address) = &found->second;
}

Block BlockTable::insert(const Block& block) {
  if (block.bytes >= Chunk::kSmallBelow) {
    const Block old = remove_large(block.address);
    large_.emplace(block.address, Large{block.bytes, block.row, block.allocated_ms});
    return old;
  }
  Entry* entry = find_entry(block.address);
  if (!entry) {
    const uint64_t number = block.address >> Chunk::kAddressBits;
    entry = &chunks_.try_emplace(number, number << Chunk::kAddressBits).first->second;
  }
  const Block old = entry->chunk.insert(block);
  review(*entry);
  return old;
}

Block BlockTable::remove(uint64_t address) {
  if (Entry* entry = find_entry(address)) {
    if (const Block block = entry->chunk.remove(address); block.address) {
      review(*entry);
      return block;
    }
  }
  return remove_large(address);
}

void BlockTable::review(Entry& entry) {
  if (entry.chunk.is_direct()) {
    if (entry.chunk.count() >= entry.sparse_count) return;
  } else {
    if (--entry.uses_until_busy > 0) return;
    entry.uses_until_busy = kBusyOtherwise;
    entry.chunk.make_direct();
  }
  entry.sparse_count = 0;
  on_trial_.push_back(&entry);
  if (on_trial_.size() <= kMaxOnTrial) return;

  Entry& oldest = *on_trial_.front();
  on_trial_.pop_front();
  if (!oldest.chunk.is_direct()) return;
  if (oldest.chunk.count() >= oldest.chunk.capacity() / 4) {
    oldest.sparse_count = oldest.chunk.capacity() / 16;
  } else {
    oldest.chunk.make_hashed();
    oldest.uses_until_busy = oldest.chunk.count() == 0 ? kBusyIfEmpty : kBusyOtherwise;
  }
}

Block BlockTable::remove_large(uint64_t address) {
  const auto found = large_.find(address);
  if (found == large_.end()) return {};
  const Large large = found->second;
  large_.erase(found);
  return {address, large.bytes, large.row, large.allocated_ms};
}

}  // namespace memtally::collect
