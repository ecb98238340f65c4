#include "collect/torch/cuda_cache.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace memtally::collect {

CudaCache::CudaCache(int32_t ordinal, BufferTracker& buffers)
    : device_(fmt::format("cuda:{}", ordinal)), pool_(1 + ordinal), buffers_(buffers) {}

void CudaCache::apply(capture::CacheEvent event) {
  state_.apply(event);
  if (is_traced_) log_.add(std::move(event));
}

void CudaCache::set_reserved(uint64_t bytes, base::StackId stack) {
  if (bytes <= kMaxBlockBytes && std::exchange(reserved_bytes_, bytes) != bytes)
    buffers_.set_pool({wire::Source::torch, pool_}, {"torch", device_, bytes, 0, stack});
}

void CudaCache::on(const wire::CacheAllocated& block, const Event& event, uint64_t now_ns) {
  if (block.bytes > kMaxBlockBytes) return void(++missed_events_);
  // The segments fall short of PyTorch's total if some are from before the recording.
  is_traced_ = is_traced_ && block.requested_bytes != 0 && state_.segment_bytes() == block.reserved_bytes;
  const uint64_t requested = block.requested_bytes != 0 ? block.requested_bytes : block.bytes;
  apply({.address = block.address,
         .bytes = block.bytes,
         .requested_bytes = requested,
         .stream = block.stream,
         .time_ns = now_ns,
         .stack = event.stack});
  has_reserved_ = block.reserved_bytes != 0;
  set_reserved(block.reserved_bytes, event.stack);
  buffers_.create_buffer({.source = wire::Source::torch,
                          .id = block.address,
                          .bytes = requested,
                          .pool = block.reserved_bytes != 0 ? pool_ : 0,
                          .device = device_,
                          .block_bytes = block.bytes,
                          .pass = block.pass,
                          .module = block.module},
                         event);

  const capture::GpuParts used = state_.parts(0);
  const uint64_t allocated = used.tensors + used.rounding;
  if (block.allocated_bytes != 0) {
    const uint64_t unseen = block.allocated_bytes - std::min(allocated, block.allocated_bytes);
    missed_events_ += unseen > earlier_bytes_.value_or(unseen);
    earlier_bytes_ = unseen;
  }
  // The margin keeps a slow leak from moving the log for ever.
  if (allocated > marked_peak_bytes_ + marked_peak_bytes_ / 128) {
    marked_peak_bytes_ = allocated;
    log_.mark_peak();
  }
}

void CudaCache::on(const wire::CacheFreed& block, uint64_t now_ns) {
  using Kind = capture::CacheEvent::Action;
  apply({.action = block.waits ? Kind::free_later : Kind::free, .address = block.address, .time_ns = now_ns});
  buffers_.destroy_buffer({wire::Source::torch, block.address});
}

void CudaCache::on(const wire::CacheWaitEnded& block, uint64_t now_ns) {
  apply({.action = capture::CacheEvent::Action::wait_ended, .address = block.address, .time_ns = now_ns});
}

void CudaCache::on(const wire::CacheSegment& segment, uint64_t now_ns) {
  using Kind = capture::CacheEvent::Action;
  if (!is_traced_ || segment.bytes > kMaxBlockBytes) return;
  knows_pools_ = segment.knows_pool;
  const Kind whole = segment.is_added ? Kind::segment_alloc : Kind::segment_free;
  const Kind part = segment.is_added ? Kind::segment_map : Kind::segment_unmap;
  apply({segment.is_expandable ? part : whole, segment.address, segment.bytes, 0, segment.stream,
         segment.graph_pool, segment.user_pool, now_ns});
  // A rise comes with the block that it is for, which has a stack.
  if (!segment.is_added) set_reserved(reserved_bytes_ - std::min(reserved_bytes_, segment.bytes), {});
}

void CudaCache::on(const wire::CacheExhausted& failure, capture::GpuExhaustion exhaustion,
                   const Event& event) {
  exhaustion.count = 1 + (exhaustion_ ? exhaustion_->count : 0);
  exhaustion.bytes = failure.bytes;
  exhaustion.stack = event.stack;
  if (failure.knows_free_bytes) exhaustion.device_free_bytes = failure.free_bytes;
  if (is_traced_ && failure.knows_free_bytes) exhaustion.largest_free_block = state_.largest_free_block();
  exhaustion.is_expandable = std::ranges::any_of(state_.segments(), [](const auto& segment) {
    return segment.second.action == capture::CacheEvent::Action::segment_map;
  });
  exhaustion_ = exhaustion;

  std::map<base::StackId, uint64_t> by_stack;
  for (const auto& [address, block] : state_.blocks())
    by_stack[block.alloc.stack] += block.is_waiting ? 0 : block.alloc.requested_bytes;
  live_at_exhaustion_.clear();
  for (const auto& [stack, bytes] : by_stack) live_at_exhaustion_.push_back({stack, bytes});

  apply({.action = capture::CacheEvent::Action::out_of_memory,
         .address = failure.free_bytes,
         .bytes = failure.bytes,
         .time_ns = exhaustion.time_ns,
         .stack = event.stack});
  log_.mark_exhaustion();
  buffers_.record_failure(
      {.source = wire::Source::torch, .bytes = failure.bytes, .pool = pool_, .device = device_}, event,
      exhaustion.time_ns);
}

void CudaCache::on(const wire::BufferDescribed& description) {
  if (description.shape.size() <= kMaxBufferRank)
    log_.describe(description.id,
                  fmt::format("{}[{}]", label_from(description.dtype), fmt::join(description.shape, ",")));
}

capture::GpuParts CudaCache::parts() const {
  const uint64_t earlier = std::min(earlier_bytes_.value_or(0), reserved_bytes_);
  capture::GpuParts parts = state_.parts(reserved_bytes_ - earlier);
  parts.tensors += earlier;
  return parts;
}

void CudaCache::fill(capture::GpuMemory& gpu) const {
  using Detail = capture::CacheDetail;
  gpu.detail = !has_reserved_  ? Detail::blocks
               : !is_traced_   ? Detail::reserved
               : !knows_pools_ ? Detail::segments
                               : Detail::pools;
  gpu.exhaustion = exhaustion_;
  gpu.live_at_exhaustion = live_at_exhaustion_;
  if (is_traced_) return log_.fill(gpu);
  const auto coarsen = [](capture::GpuParts& parts) {
    parts.tensors += std::exchange(parts.rounding, 0);
    parts.cache += std::exchange(parts.waiting, 0) + std::exchange(parts.private_cache, 0);
  };
  coarsen(gpu.parts);
  if (gpu.exhaustion) coarsen(gpu.exhaustion->parts);
}

}  // namespace memtally::collect
