// The live heap blocks of one process, by address.
//
// A small block takes one word, in a table for its own mebibyte of the address space. Allocators work in a
// few places at a time, so those tables stay in the cache however many blocks there are; none needs a long
// pause to grow; and a picture of RSS can pass over a fully resident mebibyte at once. That is 16 to 32 bytes
// a block.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/node_hash_map.h>

#include <array>
#include <optional>
#include <vector>

#include "collect/stack_ledger.hpp"

namespace memtally::collect {

struct Block {
  uint64_t address = 0;  ///< 0 for none.
  uint64_t bytes = 0;
  Row row{};
  uint32_t allocated_ms = 0;  ///< Kept for large blocks only.
};

/// The small blocks that begin in one mebibyte: open addressing with linear probing, at most half full.
class Chunk {
 public:
  static constexpr unsigned kAddressBits = 20;
  static constexpr unsigned kSizeBits = 16;
  static constexpr uint64_t kBytes = uint64_t{1} << kAddressBits;
  static constexpr uint64_t kSmallBelow = uint64_t{1} << kSizeBits;

  explicit Chunk(uint64_t base) : base_(base) {}
  uint64_t base() const { return base_; }
  uint64_t live_bytes() const { return live_bytes_; }

  /// Returns the block that was at that address, if any.
  Block insert(const Block& block) {
    uint64_t& entry = entries_[find(block.address)];
    const Block old = entry ? unpack(entry) : Block{};
    entry = (index_of(block.row) + 1) << (kAddressBits + kSizeBits) | block.bytes << kAddressBits |
            block.address % kBytes;
    live_bytes_ += block.bytes - old.bytes;
    if (!old.address && ++count_ > mask_ / 2) [[unlikely]]
      rehash(2 * entries_.size());
    return old;
  }

  Block remove(uint64_t address) {
    size_t hole = find(address);
    if (!entries_[hole]) return {};
    const Block block = unpack(entries_[hole]);
    // Moving later entries back keeps every probe sequence whole, so there are no tombstones.
    for (size_t i = (hole + 1) & mask_; entries_[i]; i = (i + 1) & mask_) {
      if (((i - home_of(entries_[i])) & mask_) < ((i - hole) & mask_)) continue;
      entries_[hole] = entries_[i];
      hole = i;
    }
    entries_[hole] = 0;
    live_bytes_ -= block.bytes;
    if (--count_ < mask_ / 16) [[unlikely]]
      rehash(entries_.size() / 4);
    return block;
  }

  void for_each(auto visit) const {
    for (const uint64_t entry : entries_) {
      if (entry) visit(unpack(entry));
    }
  }

 private:
  /// Takes an address or an entry: their low bits are the same.
  size_t home_of(uint64_t key) const { return (key % kBytes * 0x9e3779b97f4a7c15 >> 32) & mask_; }

  size_t find(uint64_t key) const {
    size_t i = home_of(key);
    while (entries_[i] && (entries_[i] ^ key) % kBytes != 0) i = (i + 1) & mask_;
    return i;
  }

  Block unpack(uint64_t entry) const {
    return {base_ + entry % kBytes, (entry >> kAddressBits) % kSmallBelow,
            static_cast<Row>((entry >> (kAddressBits + kSizeBits)) - 1)};
  }

  void rehash(size_t size);

  uint64_t base_;
  uint64_t live_bytes_ = 0;
  uint32_t count_ = 0;
  uint32_t mask_ = 7;
  std::vector<uint64_t> entries_ = std::vector<uint64_t>(8);
};

class BlockTable {
 public:
  /// Returns the block that was at that address, if any: one whose release went unseen.
  Block insert(const Block& block) {
    if (block.bytes >= Chunk::kSmallBelow) [[unlikely]]
      return insert_large(block);
    Chunk* chunk = find_chunk(block.address);
    return (chunk ? *chunk : add_chunk(block.address)).insert(block);
  }

  Block remove(uint64_t address) {
    if (Chunk* chunk = find_chunk(address)) {
      if (const Block block = chunk->remove(address); block.address) return block;
    }
    return remove_large(address);
  }

  /// Every mebibyte that has ever held a small block.
  void for_each_chunk(auto visit) const {
    for (const auto& entry : chunks_) visit(entry.second);
  }
  void for_each_large(auto visit) const {
    for (const auto& [address, large] : large_)
      visit(Block{address, large.bytes, large.row, large.allocated_ms});
  }

 private:
  struct Large {
    uint64_t bytes;
    Row row;
    uint32_t allocated_ms;
  };

  Chunk* find_chunk(uint64_t address) {
    const uint64_t number = address >> Chunk::kAddressBits;
    // glibc's arenas are 64 chunks apart.
    Chunk*& recent = recent_[(number ^ number >> 6) % recent_.size()];
    if (!recent || recent->base() >> Chunk::kAddressBits != number) [[unlikely]] {
      const auto found = chunks_.find(number);
      if (found == chunks_.end()) return nullptr;
      recent = &found->second;
    }
    return recent;
  }

  Chunk& add_chunk(uint64_t address);
  Block insert_large(const Block& block);
  Block remove_large(uint64_t address);

  std::array<Chunk*, 256> recent_{};
  absl::node_hash_map<uint64_t, Chunk> chunks_;
  absl::btree_map<uint64_t, Large> large_;
};

}  // namespace memtally::collect
