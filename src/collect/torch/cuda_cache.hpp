// Follows PyTorch's CUDA allocator on one device: its parts, its exhaustions and its log. Its blocks become
// buffers in the pool "torch", and so the heap "torch@cuda:N".
#pragma once

#include "collect/annotations/buffer_tracker.hpp"
#include "collect/torch/cache_log.hpp"
#include "wire/torch_events.hpp"

namespace memtally::collect {

class CudaCache {
 public:
  CudaCache(int32_t ordinal, BufferTracker& buffers);

  void on(const wire::CacheAllocated& block, const Event& event, uint64_t now_ns);
  void on(const wire::CacheFreed& block, uint64_t now_ns);
  void on(const wire::CacheWaitEnded& block, uint64_t now_ns);
  void on(const wire::CacheSegment& segment, uint64_t now_ns);
  /// `exhaustion` has what the caller knows of it.
  void on(const wire::CacheExhausted& failure, capture::GpuExhaustion exhaustion, const Event& event);
  void on(const wire::BufferDescribed& description);

  bool has_block(uint64_t address) const { return state_.blocks().contains(address); }
  capture::GpuParts parts() const;
  /// How often PyTorch's own total has shown that an event was missed.
  uint64_t missed_events() const { return missed_events_; }

  /// Its `parts` must be set.
  void fill(capture::GpuMemory& gpu) const;

 private:
  void apply(capture::CacheEvent event);
  void set_reserved(uint64_t bytes, base::StackId stack);

  const std::string device_;
  const uint64_t pool_;
  BufferTracker& buffers_;

  capture::CacheState state_;
  CacheLog log_;
  bool is_traced_ = true;
  bool knows_pools_ = false;
  bool has_reserved_ = false;
  uint64_t reserved_bytes_ = 0;  ///< Stays 0 if the driver does the caching.
  /// The blocks from before the recording began.
  std::optional<uint64_t> earlier_bytes_;
  uint64_t missed_events_ = 0;
  uint64_t marked_peak_bytes_ = 0;

  std::optional<capture::GpuExhaustion> exhaustion_;
  std::vector<capture::StackValue> live_at_exhaustion_;
};

}  // namespace memtally::collect
