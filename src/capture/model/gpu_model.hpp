// The whole of a process's memory on one GPU, from its tensors up to the figure that nvidia-smi shows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capture/model/stack_model.hpp"

namespace memtally::capture {

/// The parts of what a process has taken from the driver, at one instant. The first five are PyTorch's.
struct GpuParts {
  uint64_t tensors = 0;
  uint64_t rounding = 0;
  uint64_t waiting = 0;                  ///< Freed, but another stream may still be using it.
  uint64_t cache = 0;                    ///< Free for any tensor that fits.
  uint64_t private_cache = 0;            ///< Free, but only for the graph or the MemPool that owns it.
  std::optional<uint64_t> other_blocks;  ///< Nothing unless the driver's calls were recorded.

  uint64_t reserved() const { return tensors + rounding + waiting + cache + private_cache; }
  uint64_t total() const { return reserved() + other_blocks.value_or(0); }
};

/// The last time that PyTorch raised its OutOfMemoryError.
struct GpuExhaustion {
  uint64_t count = 0;
  uint64_t time_ns = 0;
  uint64_t bytes = 0;
  StackId stack{};
  std::string operation;
  GpuParts parts;
  std::optional<uint64_t> device_free_bytes;
  std::optional<uint64_t> largest_free_block;  ///< In the cache.
  std::optional<uint64_t> other_processes_bytes;
  bool is_expandable = false;
};

/// One event of PyTorch's CUDA allocator.
struct CacheEvent {
  enum class Action : uint8_t {
    alloc,
    free,
    free_later,  ///< The block waits for another stream.
    wait_ended,
    segment_alloc,
    segment_free,
    segment_map,  ///< A part of an expandable segment.
    segment_unmap,
    out_of_memory,  ///< Its address is the device's free bytes.
  };
  Action action = Action::alloc;
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint64_t requested_bytes = 0;
  uint64_t stream = 0;
  uint64_t graph_pool = 0;  ///< Of a segment. Both are 0 in the general pool.
  uint64_t user_pool = 0;
  uint64_t time_ns = 0;
  StackId stack{};
  std::string type;  ///< Such as "f32[4,128]".

  bool is_private() const { return graph_pool != 0 || user_pool != 0; }
};

/// What PyTorch's allocator has said. Each includes the one before. A part that it has not told of is 0.
enum class CacheDetail : uint8_t {
  blocks,    ///< The driver does the caching, or there is no PyTorch.
  reserved,  ///< `tensors` includes the rounding, and `cache` is all that is free or waiting.
  segments,  ///< `cache` includes the private pools.
  pools,
};

struct GpuMemory {
  std::string device;  ///< Such as "cuda:0".
  CacheDetail detail = CacheDetail::blocks;
  uint64_t time_ns = 0;  ///< When the process held most, and had most tensors in that.
  GpuParts parts;
  /// What nvidia-smi counts beyond `parts`: the context, code and so on. Nothing if NVML did not say.
  std::optional<uint64_t> rest_bytes;
  bool is_rest_estimated = false;  ///< It was sampled while the process held another amount.
  std::optional<uint64_t> capacity_bytes;
  std::optional<GpuExhaustion> exhaustion;
  std::vector<StackValue> live_at_exhaustion;

  /// The events around the peak, or up to the last exhaustion. The first `prior_events` stand for what was
  /// there before the others. Read only with ReadOptions::trace.
  std::vector<CacheEvent> events;
  uint64_t prior_events = 0;
};

}  // namespace memtally::capture
