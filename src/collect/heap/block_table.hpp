// The live heap blocks of one process, by address.
//
// Small blocks are kept in a chunk for each mebibyte of the address space. Allocators work in a few places at
// a time, so those stay in the cache however many blocks there are; none needs a long pause to grow; and a
// snapshot of RSS can pass over a fully resident mebibyte at once.
//
// A chunk becomes direct once it is busy. When it is no longer among the last few to do so, it is tried: it
// stays direct if that takes at most 32 bytes a block, and is tried again once that has grown to 128.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/node_hash_map.h>

#include <array>
#include <deque>

#include "collect/heap/block_chunk.hpp"

namespace memtally::collect {

class BlockTable {
 public:
  /// The fast path. False if it takes `insert`.
  [[gnu::always_inline]] bool try_insert(const Block& block) {
    Entry* entry = recent_entry(block.address);
    return entry && block.bytes < Chunk::kSmallBelow && entry->chunk.try_insert(block);
  }
  /// Returns the block that was at that address, if any: one whose release went unseen.
  Block insert(const Block& block);

  /// The fast path, which passes the block to `use`. False if it takes `remove`.
  [[gnu::always_inline]] bool try_remove(uint64_t address, auto use) {
    Entry* entry = recent_entry(address);
    return entry && entry->chunk.count() > entry->sparse_count && entry->chunk.try_remove(address, use);
  }
  Block remove(uint64_t address);

  /// Every mebibyte that has ever held a small block.
  void for_each_chunk(auto visit) const {
    for (const auto& entry : chunks_) visit(entry.second.chunk);
  }
  void for_each_large(auto visit) const {
    for (const auto& [address, large] : large_)
      visit(Block{address, large.bytes, large.row, large.allocated_ms});
  }

 private:
  static constexpr size_t kMaxOnTrial = 16;
  // Changing a chunk's form takes as long as some hundred hashed look-ups if it is empty, and thousands if
  // not.
  static constexpr uint32_t kBusyIfEmpty = 512;
  static constexpr uint32_t kBusyOtherwise = 16384;

  struct Entry {
    explicit Entry(uint64_t base) : chunk(base) {}
    Chunk chunk;
    uint32_t uses_until_busy = kBusyIfEmpty;
    uint32_t sparse_count = 0;  ///< Of a direct chunk that has passed its trial: it is tried again at this.
  };
  struct Large {
    uint64_t bytes;
    Row row;
    uint64_t allocated_ms;
  };

  [[gnu::always_inline]] Entry*& recent_place(uint64_t address) {
    const uint64_t number = address >> Chunk::kAddressBits;
    // glibc's arenas are 64 chunks apart.
    return recent_[(number ^ number >> 6) % recent_.size()];
  }
  [[gnu::always_inline]] Entry* recent_entry(uint64_t address) {
    Entry* entry = recent_place(address);
    return entry && address - entry->chunk.base() < Chunk::kBytes ? entry : nullptr;
  }
  Entry* find_entry(uint64_t address);

  void review(Entry& entry);
  Block remove_large(uint64_t address);

  std::array<Entry*, 1024> recent_{};
  absl::node_hash_map<uint64_t, Entry> chunks_;
  std::deque<Entry*> on_trial_;  ///< Direct chunks that may be sparse, the oldest first.
  absl::btree_map<uint64_t, Large> large_;
};

}  // namespace memtally::collect
