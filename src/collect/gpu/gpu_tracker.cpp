#include "collect/gpu/gpu_tracker.hpp"

#include <fmt/core.h>

namespace memtally::collect {

capture::GpuParts GpuTracker::Gpu::parts() const {
  capture::GpuParts parts = cache ? cache->parts() : capture::GpuParts();
  // The driver's figure is the lower one for a moment, when the cache is giving a segment back.
  if (driver_bytes >= parts.reserved()) parts.other_blocks = *driver_bytes - parts.reserved();
  return parts;
}

void GpuTracker::update(int32_t ordinal, uint64_t now_ns, auto change) {
  if (ordinal < 0 || ordinal >= kMaxGpus) return;
  Gpu& gpu = gpus_[ordinal];
  change(gpu.cache ? *gpu.cache : gpu.cache.emplace(ordinal, buffers_));
  gpu.usage.set_parts(gpu.parts(), now_ns);
}

void GpuTracker::on_event(const Event& event, uint64_t now_ns) {
  if (refusal_) settle_refusal(event);
  switch (event.kind) {
    case wire::CacheAllocated::kKind: {
      const auto block = event.as<wire::CacheAllocated>();
      if (block.device == wire::kPinnedCache) return pinned_.on(block, event);
      update(block.device, now_ns, [&](CudaCache& cache) { cache.on(block, event, now_ns); });
      if (gpus_.contains(block.device)) gpus_.at(block.device).usage.consider_top(now_ns);
      return;
    }
    case wire::CacheFreed::kKind:
      return on_freed(event.as<wire::CacheFreed>(), now_ns);
    case wire::CacheWaitEnded::kKind: {
      const auto block = event.as<wire::CacheWaitEnded>();
      return update(block.device, now_ns, [&](CudaCache& cache) { cache.on(block, now_ns); });
    }
    case wire::CacheSegment::kKind: {
      const auto segment = event.as<wire::CacheSegment>();
      if (segment.device == wire::kPinnedCache) return pinned_.on(segment);
      return update(segment.device, now_ns, [&](CudaCache& cache) { cache.on(segment, now_ns); });
    }
    case wire::CacheExhausted::kKind:
      return on_exhausted(event, now_ns);
    default:
      return;
  }
}

void GpuTracker::on_freed(const wire::CacheFreed& block, uint64_t now_ns) {
  if (block.device == wire::kPinnedCache) return pinned_.on(block);
  for (const auto& [ordinal, gpu] : gpus_) {
    if (gpu.cache && gpu.cache->has_block(block.address))
      return update(ordinal, now_ns, [&](CudaCache& cache) { cache.on(block, now_ns); });
  }
}

void GpuTracker::on_exhausted(const Event& event, uint64_t now_ns) {
  const auto failure = event.as<wire::CacheExhausted>();
  update(failure.device, now_ns, [&](CudaCache&) {
    const Gpu& gpu = gpus_.at(failure.device);
    refusal_ = Refusal{failure,
                       {.time_ns = now_ns,
                        .operation = label_from(operations_.current(event.tid)),
                        .parts = gpu.parts(),
                        .other_processes_bytes = gpu.usage.other_processes_bytes()},
                       {.stack = event.stack, .tid = event.tid}};
  });
  if (refusal_ && !failure.may_be_retried) settle_refusal({});
}

void GpuTracker::settle_refusal(const Event& next) {
  const Refusal refusal = *std::exchange(refusal_, std::nullopt);
  const uint64_t next_bytes = next.kind == wire::CacheAllocated::kKind ? next.as<wire::CacheAllocated>().bytes
                              : next.kind == wire::CacheExhausted::kKind
                                  ? next.as<wire::CacheExhausted>().bytes
                                  : 0;
  if (next_bytes == refusal.failure.bytes && next.tid == refusal.event.tid) return;
  gpus_.at(refusal.failure.device).cache->on(refusal.failure, refusal.exhaustion, refusal.event);
  roles_.on_out_of_memory(fmt::format("cuda:{}", refusal.failure.device));
}

void GpuTracker::on(const wire::BufferDescribed& description) {
  for (auto& [ordinal, gpu] : gpus_) {
    if (gpu.cache && gpu.cache->has_block(description.id)) gpu.cache->on(description);
  }
}

void GpuTracker::set_driver_bytes(uint64_t ordinal, std::optional<uint64_t> bytes, std::string_view uuid,
                                  uint64_t now_ns) {
  if (ordinal >= kMaxGpus) return;
  Gpu& gpu = gpus_[static_cast<int32_t>(ordinal)];
  gpu.driver_bytes = bytes;
  gpu.uuid = uuid;
  gpu.usage.set_parts(gpu.parts(), now_ns);
  // To grow an expandable segment, a cache may take all that the GPU has, fail, and give it back.
  if (!gpu.cache) gpu.usage.consider_top(now_ns);
}

// NVML numbers the GPUs differently from CUDA. Without a UUID, it must be the only one that the process uses.
const GpuSample::Gpu* GpuTracker::find_in(const GpuSample& sample, const Gpu& gpu, int32_t pid) const {
  const GpuSample::Gpu* found = nullptr;
  for (const GpuSample::Gpu& each : sample.gpus) {
    if (gpu.uuid.empty() ? !each.used_bytes.contains(pid) : each.uuid != gpu.uuid) continue;
    if (found) return nullptr;
    found = &each;
  }
  return gpu.uuid.empty() && gpus_.size() > 1 ? nullptr : found;
}

void GpuTracker::poll(NvmlMonitor& monitor, int32_t pid, RunClock clock) {
  const auto sample = gpus_.empty() ? nullptr : monitor.latest();
  if (!sample || std::exchange(last_sample_ns_, sample->begin_ns) == sample->begin_ns) return;
  for (auto& [ordinal, gpu] : gpus_) {
    if (const GpuSample::Gpu* found = find_in(*sample, gpu, pid))
      gpu.usage.on_sample(*found, pid, clock.since_start(sample->begin_ns));
  }
}

void GpuTracker::fill(capture::Process& process) {
  if (refusal_ && process.ending != capture::Ending::running) settle_refusal({});
  process.gpus.clear();
  for (const auto& [ordinal, gpu] : gpus_) {
    capture::GpuMemory& memory = process.gpus.emplace_back();
    memory.device = fmt::format("cuda:{}", ordinal);
    gpu.usage.fill(memory);
    if (!gpu.cache) continue;
    gpu.cache->fill(memory);
    if (gpu.cache->missed_events() == 0) continue;
    process.lost_events += gpu.cache->missed_events();
    process.warnings.push_back(fmt::format(
        "PyTorch counts blocks on {} that it never reported, so the figures of its heap are too low.",
        memory.device));
  }
}

}  // namespace memtally::collect
