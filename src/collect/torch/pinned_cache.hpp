// Follows PyTorch's cache of pinned host memory. Its blocks become buffers in the pool "torch-pinned".
#pragma once

#include "collect/annotations/buffer_tracker.hpp"
#include "wire/torch_events.hpp"

namespace memtally::collect {

class PinnedCache {
 public:
  explicit PinnedCache(BufferTracker& buffers) : buffers_(buffers) {}

  void on(const wire::CacheAllocated& block, const Event& event) {
    if (addresses_.size() == kMaxBlocks) return;
    addresses_[block.handle] = block.address;
    const auto segment = segments_.find(block.address);
    update_pool(event.stack);
    buffers_.create_buffer({.source = wire::Source::torch,
                            .id = block.address,
                            .bytes = block.bytes,
                            .pool = kPool,
                            .block_bytes = segment == segments_.end() ? 0 : segment->second,
                            .pass = block.pass,
                            .module = block.module},
                           event);
  }

  void on(const wire::CacheFreed& block) {
    if (const auto known = addresses_.extract(block.address))
      buffers_.destroy_buffer({wire::Source::torch, known.mapped()});
  }

  void on(const wire::CacheSegment& segment) {
    if (const auto known = segments_.extract(segment.address)) {
      reserved_bytes_ -= known.mapped();
      update_pool({});
    }
    if (segment.is_added && segment.bytes <= kMaxBlockBytes && segments_.size() < kMaxBlocks)
      reserved_bytes_ += segments_[segment.address] = segment.bytes;
  }

 private:
  /// The devices' pools have the lowest numbers, and a mapped file's is its address.
  static constexpr uint64_t kPool = 1000;
  static constexpr size_t kMaxBlocks = 2'000'000;

  void update_pool(base::StackId stack) {
    if (std::exchange(pool_bytes_, reserved_bytes_) != reserved_bytes_)
      buffers_.set_pool({wire::Source::torch, kPool}, {"torch-pinned", "", reserved_bytes_, 0, stack});
  }

  BufferTracker& buffers_;
  absl::flat_hash_map<uint64_t, uint64_t> addresses_;  ///< By handle.
  absl::flat_hash_map<uint64_t, uint64_t> segments_;   ///< Their bytes, by address.
  uint64_t reserved_bytes_ = 0;
  uint64_t pool_bytes_ = 0;
};

}  // namespace memtally::collect
