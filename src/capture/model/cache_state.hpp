// The segments and blocks of PyTorch's CUDA allocator after some of its events. The collector follows it
// with one of these, and an export replays the stored events into another.
#pragma once

#include <map>

#include "capture/model/gpu_model.hpp"

namespace memtally::capture {

class CacheState {
 public:
  struct Block {
    CacheEvent alloc;
    bool is_waiting = false;
    bool is_private = false;
  };

  /// An event about a block or a segment that is not there does nothing.
  void apply(const CacheEvent& event);

  /// Both by address. Adjacent parts of an expandable segment are one.
  const std::map<uint64_t, Block>& blocks() const { return blocks_; }
  const std::map<uint64_t, CacheEvent>& segments() const { return segments_; }

  uint64_t segment_bytes() const { return segment_bytes_; }
  /// `reserved_bytes` is the sum of the segments, which is known even if they are not.
  GpuParts parts(uint64_t reserved_bytes) const;
  uint64_t largest_free_block() const;
  /// The fewest events that lead to this state.
  std::vector<CacheEvent> as_events() const;

 private:
  void add_block(const CacheEvent& event);
  void free_block(uint64_t address, bool waits);
  void add_segment(CacheEvent segment);
  void remove_segments(uint64_t begin, uint64_t end);

  std::map<uint64_t, Block> blocks_;
  std::map<uint64_t, CacheEvent> segments_;
  GpuParts used_;  ///< Without its caches.
  uint64_t segment_bytes_ = 0;
  uint64_t private_segment_bytes_ = 0;
  uint64_t private_block_bytes_ = 0;
};

}  // namespace memtally::capture
