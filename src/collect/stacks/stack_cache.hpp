// Finds the row of statistics for each stack hash that a process has interned.
//
// The probe uses a hash only while it is in the probe's own cache, so a table with the same slots nearly
// always has the answer. The exception is a hash that another thread displaced between a thread's look-up and
// its record. An index of all displaced hashes covers that, and is brought up to date only when it is needed.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdlib>
#include <deque>
#include <memory>

#include "collect/heap/heap_stats.hpp"
#include "wire/ring.hpp"

namespace memtally::collect {

class StackCache {
 public:
  StackCache();

  /// Starts fetching what `add` will need.
  void prepare(wire::StackHash hash) const { __builtin_prefetch(&current_[wire::stack_cache_slot(hash)], 1); }
  void add(wire::StackHash hash, Row row);

  /// How many slots the probe should use. It rises while many stacks are interned more than once.
  size_t wanted_slots() const { return wanted_slots_; }

  /// Null if it has not been interned.
  [[gnu::always_inline]] const Row* find(wire::StackHash hash) {
    const Entry& entry = current_[wire::stack_cache_slot(hash)];
    if (entry.hash == hash && hash != wire::kNoStack) [[likely]]
      return &entry.row;
    return find_displaced(hash);
  }

 private:
  struct Entry {
    wire::StackHash hash;
    Row row;
  };
  struct Free {
    void operator()(Entry* entries) const { std::free(entries); }
  };

  const Row* find_displaced(wire::StackHash hash);
  void count(bool is_repeat);
  void index_all_but(size_t newest);

  std::unique_ptr<Entry[], Free> current_;  ///< From calloc: pages that stay unused cost nothing.
  std::deque<Entry> displaced_;             ///< Not yet in the index, the oldest first.
  absl::flat_hash_map<wire::StackHash, Row> index_;
  size_t wanted_slots_ = wire::kFirstStackCacheSlots;
  size_t recent_ = 0;
  size_t recent_repeats_ = 0;
};

}  // namespace memtally::collect
