// Puts together all that is known of a process's memory on each CUDA device: the blocks that the driver gave
// it, what PyTorch's cache does with its share of those, and NVML's figure for the whole.
#pragma once

#include <map>

#include "collect/gpu/gpu_usage.hpp"
#include "collect/torch/cuda_cache.hpp"
#include "collect/torch/pinned_cache.hpp"
#include "collect/torch/role_tracker.hpp"

namespace memtally::collect {

class GpuTracker {
 public:
  GpuTracker(BufferTracker& buffers, RoleTracker& roles, const OperationTracker& operations)
      : buffers_(buffers), roles_(roles), operations_(operations) {}

  /// For the events of PyTorch's caches.
  void on_event(const Event& event, uint64_t now_ns);
  void on(const wire::BufferDescribed& description);
  /// The bytes of all blocks that the driver has given the process on a device. `uuid` may be empty.
  void set_driver_bytes(uint64_t ordinal, std::optional<uint64_t> bytes, std::string_view uuid,
                        uint64_t now_ns);
  /// Does nothing, and so starts no sampling, for a process that uses no GPU.
  void poll(NvmlMonitor& monitor, int32_t pid, RunClock clock);

  /// Fills `gpus`, and adds to `warnings` and `lost_events`. Call it before the roles and heaps are filled.
  void fill(capture::Process& process);

 private:
  static constexpr int32_t kMaxGpus = 128;

  struct Gpu {
    capture::GpuParts parts() const;

    std::optional<CudaCache> cache;
    std::optional<uint64_t> driver_bytes;
    std::string uuid;
    GpuUsage usage;
  };
  /// A refusal that the allocator may yet get over.
  struct Refusal {
    wire::CacheExhausted failure;
    capture::GpuExhaustion exhaustion;
    Event event;
  };

  /// Calls `change` with the device's cache, if the ordinal can be one.
  void update(int32_t ordinal, uint64_t now_ns, auto change);
  void on_freed(const wire::CacheFreed& block, uint64_t now_ns);
  void on_exhausted(const Event& event, uint64_t now_ns);
  void settle_refusal(const Event& next);
  const GpuSample::Gpu* find_in(const GpuSample& sample, const Gpu& gpu, int32_t pid) const;

  BufferTracker& buffers_;
  RoleTracker& roles_;
  const OperationTracker& operations_;
  std::map<int32_t, Gpu> gpus_;
  PinnedCache pinned_{buffers_};
  std::optional<Refusal> refusal_;
  uint64_t last_sample_ns_ = 0;
};

}  // namespace memtally::collect
