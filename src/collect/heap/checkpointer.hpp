// Takes a heap's checkpoints (capture/model/checkpoints.hpp), and keeps them within a fixed size.
//
// With too many checkpoints, the interval between them doubles. With too many changes, the small stacks go
// first, and once the floor has reached a 4,096th of the heap's peak, the interval doubles for that too.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "capture/model/checkpoints.hpp"
#include "collect/heap/heap_stats.hpp"

namespace memtally::collect {

class Checkpointer {
 public:
  Checkpointer(HeapStats::Reader reader, uint64_t width) : reader_(reader), next_(width), kept_{width} {}

  /// `position` is the time, or the step that has just ended.
  void advance(uint64_t position, HeapStats& stats) {
    if (position >= next_) take(position, stats);
  }

  capture::Checkpoints checkpoints(const HeapStats& stats) const;

 private:
  void take(uint64_t position, HeapStats& stats);
  void keep_within_size(uint64_t peak_bytes);

  HeapStats::Reader reader_;
  uint64_t next_;
  capture::Checkpoints kept_;
  std::array<uint64_t, 3> version_{};
  std::vector<uint64_t> levels_;  ///< By row: the sum of its changes.
};

}  // namespace memtally::collect
