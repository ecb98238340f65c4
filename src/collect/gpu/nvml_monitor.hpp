// Asks NVML, the library behind nvidia-smi, what each process uses of each GPU.
//
// Its calls can take long, and can hang with a faulty GPU. So a thread of its own makes them, and nothing
// ever waits for that thread.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace memtally::collect {

struct GpuSample {
  struct Gpu {
    std::string uuid;
    uint64_t capacity_bytes = 0;
    std::map<int32_t, uint64_t> used_bytes;  ///< By pid. Without the processes of which NVML does not say.
  };
  uint64_t begin_ns = 0;  ///< By CLOCK_MONOTONIC.
  std::vector<Gpu> gpus;
};

class NvmlMonitor {
 public:
  NvmlMonitor() = default;
  NvmlMonitor(const NvmlMonitor&) = delete;
  NvmlMonitor& operator=(const NvmlMonitor&) = delete;
  ~NvmlMonitor();

  /// The first call starts the sampling. Null until there is a sample, and for good without NVML.
  std::shared_ptr<const GpuSample> latest();

 private:
  struct Shared;
  static void sample_until_stopped(Shared& shared);

  std::shared_ptr<Shared> shared_;
};

}  // namespace memtally::collect
