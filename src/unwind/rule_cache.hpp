// How to step over the frame at each return address, in four bytes. One table serves all threads, without
// locks: an entry is a single word that holds both its key and its rule.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "unwind/processor.hpp"

namespace memtally::unwind {

class RuleCache {
 public:
  Rule find(uintptr_t ip) const {
    ip = key_of(ip);
    const Set& set = sets_[set_of(ip)];
    uint64_t entry = set[0].load(std::memory_order_relaxed);
    if (entry >> 32 != tag_of(ip)) [[unlikely]] {
      entry = set[1].load(std::memory_order_relaxed);
      if (entry >> 32 != tag_of(ip)) entry = 0;
    }
    return std::bit_cast<Rule>(static_cast<uint32_t>(entry));
  }

  void insert(uintptr_t ip, Rule rule) {
    ip = key_of(ip);
    if (tag_of(ip) >> 32) return;
    Set& set = sets_[set_of(ip)];
    set[1].store(set[0].load(std::memory_order_relaxed), std::memory_order_relaxed);
    set[0].store(tag_of(ip) << 32 | std::bit_cast<uint32_t>(rule), std::memory_order_relaxed);
  }

  void clear() {
    for (Set& set : sets_) {
      // Reading first leaves the pages that were never used non-resident.
      for (auto& entry : set) {
        if (entry.load(std::memory_order_relaxed)) entry.store(0, std::memory_order_relaxed);
      }
    }
  }

 private:
  // 15 bits of set and 32 of tag identify any 47-bit key. Calls are seldom less than 8 bytes apart, so the
  // lowest bits go into the tag, and a function's rules lie close together.
  static constexpr unsigned kSetBits = 15;
  static constexpr unsigned kLowBits = 3;
  using Set = std::array<std::atomic<uint64_t>, 2>;
  static uintptr_t key_of(uintptr_t ip) {
#ifdef __aarch64__
    // Addresses have 48 bits there, but instructions are aligned. One that is not gets no entry.
    return std::rotr(ip, 2);
#else
    return ip;
#endif
  }
  static size_t set_of(uintptr_t ip) {
    return (ip >> kLowBits ^ ip >> (kSetBits + kLowBits)) % (1U << kSetBits);
  }
  static uint64_t tag_of(uintptr_t ip) {
    return ip >> (kSetBits + kLowBits) << kLowBits | ip % (1U << kLowBits);
  }

  std::array<Set, 1U << kSetBits> sets_{};
};

extern constinit RuleCache rule_cache [[gnu::visibility("hidden")]];

}  // namespace memtally::unwind
