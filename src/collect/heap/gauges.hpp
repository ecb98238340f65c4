// Host memory that can grow although it is in no heap's totals: pages that fill, thread stacks, shared
// segments and child processes. Each figure is measured now and then, and its history joins that of the
// host's heap.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <map>

#include "collect/heap/named_heaps.hpp"

namespace memtally::collect {

using BytesByStack = absl::flat_hash_map<base::StackId, uint64_t>;

class Gauges {
 public:
  explicit Gauges(NamedHeaps& heaps) : heaps_(heaps) {}

  void set(capture::SeriesKind kind, base::StackId stack, uint64_t bytes);
  uint64_t get(capture::SeriesKind kind, base::StackId stack);
  /// Any other stack of that kind is set to 0.
  void set_all(capture::SeriesKind kind, const BytesByStack& all);

  /// For a kind whose gauges count things: gives each thing of that stack its size, through the whole
  /// history.
  void set_unit(base::StackId stack, uint64_t bytes) { units_[stack] = bytes; }
  /// What one thing counts as until then. It is enough for a stack to get a history.
  static constexpr uint64_t kUnit = 4096;

  /// Adds to the histories of `host`, which must have been filled.
  void fill(capture::Heap& host) const;

 private:
  HeapStats& stats_of(capture::SeriesKind kind);

  NamedHeaps& heaps_;
  std::map<capture::SeriesKind, NamedHeap*> by_kind_;
  BytesByStack units_;
};

}  // namespace memtally::collect
