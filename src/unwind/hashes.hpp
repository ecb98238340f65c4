// The 64-bit hashes by which stacks are told apart.
#pragma once

#include <cstdint>

namespace memtally::unwind {

/// Adds one value to a hash. Use this where the hash of every prefix of a list is needed.
constexpr uint64_t extend_hash(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 32;
}

/// Faster, where only the hash of the whole list is needed. The two values of a pair are multiplied together,
/// under a key for their position, so no multiplication waits for the one before.
class PairHash {
 public:
  explicit PairHash(uint64_t seed) : key_(seed) {}

  [[gnu::always_inline]] void add(uint64_t first, uint64_t second) {
    key_ += 0x9e3779b97f4a7c15;
    first ^= key_;
    second += key_;
    // The halves are asked for apart, or GCC passes the product through memory.
    sum_ += first * second ^ static_cast<uint64_t>(__uint128_t{first} * second >> 64);
  }
  uint64_t value() const { return sum_; }

 private:
  uint64_t key_;
  uint64_t sum_ = 0;
};

}  // namespace memtally::unwind
