#include "analysis/training/shortfall.hpp"

#include <algorithm>

namespace memtally::analysis {

Shortfall shortfall_of(const capture::GpuMemory& gpu, const capture::GpuExhaustion& failure) {
  if (gpu.capacity_bytes && failure.bytes > *gpu.capacity_bytes) return Shortfall::request;
  if (!failure.device_free_bytes) return Shortfall::unknown;
  const uint64_t free = *failure.device_free_bytes;
  // The cache asks the driver for up to this much more than a tensor needs.
  constexpr uint64_t kSegmentSlackBytes = 20 << 20;
  if (free > failure.bytes && free - failure.bytes >= kSegmentSlackBytes) return Shortfall::limit;

  // The last request is often small, and almost anything could have made room for it. So something is the
  // cause only if it would have been enough, and is also a tenth of what the tensors took.
  const capture::GpuParts& parts = failure.parts;
  const auto [bytes, obstacle] = std::max(
      {std::pair(parts.cache, Shortfall::fragmented),
       std::pair(parts.private_cache, Shortfall::private_pools), std::pair(parts.waiting, Shortfall::streams),
       std::pair(parts.other_blocks.value_or(0), Shortfall::other_libraries),
       std::pair(failure.other_processes_bytes.value_or(0), Shortfall::other_processes)});
  if (bytes + free >= failure.bytes && bytes > parts.tensors / 10) return obstacle;
  return failure.bytes > free + parts.total() ? Shortfall::request : Shortfall::full;
}

}  // namespace memtally::analysis
