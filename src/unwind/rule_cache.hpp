// How to step over the frame at each return address, in four bytes. One table serves all threads, without
// locks: an entry is a single word that holds both its key and its rule.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace memtally::unwind {

struct Rule {
  enum Kind : uint32_t {
    unknown,
    from_sp,    ///< CFA = sp + cfa_words
    from_fp,    ///< CFA = fp + cfa_words
    realigned,  ///< CFA = *(fp - cfa_words), and the caller's fp is *fp
    signal,     ///< sp points at a ucontext_t
    outermost,
    general,  ///< Anything else: only the general unwinder can step over it.
  };
  uint32_t kind : 4;
  /// How far below the CFA the caller's fp was saved; 0 if it is still in its register.
  uint32_t fp_words : 8;
  uint32_t cfa_words : 20;
};

class RuleCache {
 public:
  Rule find(uintptr_t ip) const {
    const Set& set = sets_[set_of(ip)];
    uint64_t entry = set[0].load(std::memory_order_relaxed);
    if (entry >> 32 != tag_of(ip)) [[unlikely]] {
      entry = set[1].load(std::memory_order_relaxed);
      if (entry >> 32 != tag_of(ip)) entry = 0;
    }
    return std::bit_cast<Rule>(static_cast<uint32_t>(entry));
  }

  void insert(uintptr_t ip, Rule rule) {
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
  // 15 bits of set and 32 of tag identify any 47-bit address. Calls are seldom less than 8 bytes apart, so
  // the lowest bits go into the tag, and a function's rules lie close together.
  static constexpr unsigned kSetBits = 15;
  static constexpr unsigned kLowBits = 3;
  using Set = std::array<std::atomic<uint64_t>, 2>;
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
