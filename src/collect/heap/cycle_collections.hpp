// What Python's cycle collector frees. That memory was garbage already, and had only been waiting for it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "capture/model/model.hpp"
#include "collect/heap/heap_stats.hpp"

namespace memtally::collect {

class CycleCollections {
 public:
  explicit CycleCollections(const HeapStats& stats) : stats_(stats) {}

  void begin() {
    freed_.clear();
    live_before_ = stats_.live_bytes();
    object_bytes_ = 0;
  }
  void record_free(Row row, uint64_t bytes) { freed_[row] += bytes; }
  /// A small object leaves its arena, and so the heap's total, as it was.
  void record_object_free(Row row, uint64_t bytes) {
    record_free(row, bytes);
    object_bytes_ += bytes;
  }
  void end();

  void fill(capture::Process& process) const;

 private:
  const HeapStats& stats_;
  absl::flat_hash_map<Row, uint64_t> freed_;
  uint64_t live_before_ = 0;
  uint64_t object_bytes_ = 0;
  std::vector<capture::StackValue> largest_;
  uint64_t largest_bytes_ = 0;
  std::vector<uint64_t> large_sizes_;  ///< Of the collections that freed at least half as much.
};

}  // namespace memtally::collect
