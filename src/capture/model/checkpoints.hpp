// What each stack of a heap held at moments along the run, from which any span of it can be reported.
//
// A checkpoint lists only the stacks whose live bytes have changed since the one before, so a stack's live
// bytes are the sum of its changes so far. There is no checkpoint for an interval in which nothing happened.
//
//     position   10 ms       20 ms       50 ms
//     changes    a +100      b +60       b -60, c +30       At 40 ms, a holds 100 and b holds 60.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace memtally::capture {

struct Checkpoint {
  uint64_t position = 0;  ///< A time, or a step's number. Never 0.
  uint64_t live_bytes = 0;
  uint64_t high_bytes = 0;   ///< The most that was live since the checkpoint before.
  uint64_t allocations = 0;  ///< This and the next count from the start of the process.
  uint64_t allocated_bytes = 0;
  std::vector<uint64_t> stack_ids;
  std::vector<int64_t> changes;  ///< One for each of `stack_ids`.
};

struct Checkpoints {
  /// The heap is known at every multiple of this position. 0 means "not recorded".
  uint64_t width = 0;
  /// A stack counts as holding nothing while it holds less than this. `live_bytes` still has its bytes.
  uint64_t floor_bytes = 0;
  uint64_t later_high_bytes = 0;  ///< The most that was live since the last checkpoint.
  std::vector<Checkpoint> points;

  /// Merges it into the last checkpoint if the two lie in one interval.
  void add(Checkpoint point);
  /// Doubles the width.
  void widen();
  void raise_floor(uint64_t bytes);
  size_t change_count() const;
};

}  // namespace memtally::capture
