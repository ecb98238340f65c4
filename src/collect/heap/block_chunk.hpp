// The small live blocks that begin in one mebibyte of the address space, at one word each.
//
// A chunk has two forms. Hashed, it takes 2 to 16 entries a block. Direct, it has an entry for every place
// where a block can begin, so a look-up is one load with no branch to mispredict, and neighbouring blocks
// have neighbouring entries. That takes 256 KiB under glibc, whose blocks lie at least 32 bytes apart.
#pragma once

#include <utility>
#include <vector>

#include "collect/heap/heap_stats.hpp"

namespace memtally::collect {

struct Block {
  uint64_t address = 0;  ///< 0 for none.
  uint64_t bytes = 0;
  Row row{};
  uint64_t allocated_ms = 0;  ///< Kept for large blocks only.
};

class Chunk {
 public:
  static constexpr unsigned kAddressBits = 20;
  static constexpr unsigned kSizeBits = 16;
  static constexpr uint64_t kBytes = uint64_t{1} << kAddressBits;
  static constexpr uint64_t kSmallBelow = uint64_t{1} << kSizeBits;

  explicit Chunk(uint64_t base) : base_(base) {}
  uint64_t base() const { return base_; }
  uint64_t live_bytes() const { return live_bytes_; }
  size_t count() const { return count_; }
  size_t capacity() const { return entries_.size(); }
  bool is_direct() const { return is_direct_; }

  /// The fast path. False, with nothing changed, unless the chunk is direct and the block's entry is vacant.
  [[gnu::always_inline]] bool try_insert(const Block& block) {
    if (!is_direct_) return false;
    uint64_t& entry = entries_[place_of(block.address)];
    if (entry) return false;
    entry = pack(block);
    live_bytes_ += block.bytes;
    ++count_;
    return true;
  }
  /// Returns the block that was at that address, if any.
  Block insert(const Block& block);

  /// The fast path. If the chunk is direct and has the block, passes that to `use`; else false.
  [[gnu::always_inline]] bool try_remove(uint64_t address, auto use) {
    if (!is_direct_) return false;
    uint64_t& entry = entries_[place_of(address)];
    if (!entry || !is_same(entry, address)) return false;
    const Block block = unpack(std::exchange(entry, 0));
    live_bytes_ -= block.bytes;
    --count_;
    use(block);
    return true;
  }
  Block remove(uint64_t address);

  /// Leaves it hashed if two blocks lie less than 8 bytes apart.
  void make_direct();
  void make_hashed();

  void for_each(auto visit) const {
    for (const uint64_t entry : entries_) {
      if (entry) visit(unpack(entry));
    }
  }

 private:
  static constexpr uint8_t kCoarsestSpacingBits = 5;
  static constexpr uint8_t kFinestSpacingBits = 3;

  // These take an address or an entry: their low bits are the same.
  static bool is_same(uint64_t a, uint64_t b) { return (a ^ b) % kBytes == 0; }
  size_t place_of(uint64_t key) const { return key % kBytes >> spacing_bits_; }
  size_t home_of(uint64_t key) const;
  size_t find_hashed(uint64_t key) const;

  static uint64_t pack(const Block& block) {
    return (index_of(block.row) + 1) << (kAddressBits + kSizeBits) | block.bytes << kAddressBits |
           block.address % kBytes;
  }
  Block unpack(uint64_t entry) const {
    return {base_ + entry % kBytes, (entry >> kAddressBits) % kSmallBelow,
            static_cast<Row>((entry >> (kAddressBits + kSizeBits)) - 1)};
  }

  bool spread_directly();

  uint64_t base_;
  uint64_t live_bytes_ = 0;
  uint32_t count_ = 0;
  bool is_direct_ = false;
  uint8_t spacing_bits_ = kCoarsestSpacingBits;
  /// If hashed: open addressing with linear probing, at most half full.
  std::vector<uint64_t> entries_ = std::vector<uint64_t>(8);
};

}  // namespace memtally::collect
