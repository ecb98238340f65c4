// Finds the row of statistics for each stack hash that a process has interned.
//
// The probe uses a hash only while it is in the probe's own cache, so a table with the same slots nearly
// always has the answer. The exception is a hash that another thread displaced between a thread's look-up and
// its record. A list of the latest displaced hashes covers that.
#pragma once

#include <deque>
#include <vector>

#include "collect/heap/heap_stats.hpp"
#include "wire/ring.hpp"

namespace memtally::collect {

class StackCache {
 public:
  struct Entry {
    wire::StackHash hash = wire::kNoStack;
    Row row{};
    bool is_folded = false;
  };

  void add(const Entry& entry);

  /// How many slots the probe should use. It rises while many stacks are interned more than once.
  size_t wanted_slots() const { return current_.size(); }

  /// Whether it is at hand, and was stored whole.
  bool has_whole(wire::StackHash hash) const {
    const Entry& entry = current_[slot_of(hash)];
    return entry.hash == hash && !entry.is_folded;
  }

  /// Null if it has not been interned, or was displaced long ago.
  [[gnu::always_inline]] const Row* find(wire::StackHash hash) {
    const Entry& entry = current_[slot_of(hash)];
    if (entry.hash == hash && hash != wire::kNoStack) [[likely]]
      return &entry.row;
    return find_displaced(hash);
  }

 private:
  /// A thread would have to pause for a tenth of a second, while others meet nothing but new stacks.
  static constexpr size_t kMaxDisplaced = 1 << 16;

  [[gnu::always_inline]] size_t slot_of(wire::StackHash hash) const {
    return wire::stack_cache_slot(hash) & mask_;
  }
  const Row* find_displaced(wire::StackHash hash);
  void grow();

  std::vector<Entry> current_{wire::kFirstStackCacheSlots};
  size_t mask_ = wire::kFirstStackCacheSlots - 1;
  std::deque<Entry> displaced_;  ///< The latest first.
  size_t recent_ = 0;
  size_t recent_repeats_ = 0;
  /// A sample of the hashes that were displaced, for telling a cache that is too small from new stacks.
  std::vector<wire::StackHash> sampled_;
};

}  // namespace memtally::collect
