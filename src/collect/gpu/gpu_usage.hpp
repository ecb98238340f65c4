// Finds the moment at which a process held most of one GPU, and relates that to NVML's samples.
//
// NVML's figure and the process's events come by different ways. So a sample counts only if the process held
// the same amount from before that sample until the next one.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "capture/model/gpu_model.hpp"
#include "collect/gpu/nvml_monitor.hpp"

namespace memtally::collect {

class GpuUsage {
 public:
  /// Call after every change.
  void set_parts(const capture::GpuParts& parts, uint64_t now_ns) {
    if (parts_.total() != parts.total()) changed_ns_ = now_ns;
    parts_ = parts;
  }

  /// The parts are settled: nothing is between taking a block from the driver and saying what that is for.
  void consider_top(uint64_t now_ns) {
    const auto height = [](const capture::GpuParts& each) {
      return std::pair(each.total(), each.tensors + each.rounding);
    };
    if (height(parts_) > height(top_)) std::tie(top_, top_ns_) = std::pair(parts_, now_ns);
  }

  /// For each new sample of this GPU. `begin_ns` is in the capture's time.
  void on_sample(const GpuSample::Gpu& gpu, int32_t pid, uint64_t begin_ns) {
    capacity_bytes_ = gpu.capacity_bytes;
    // In a container, the pid can be that of another process. The figure is then too low more often than not.
    if (last_ && changed_ns_ < last_->begin_ns && last_->used_bytes >= parts_.total()) {
      consider_top(last_->begin_ns);
      const Rest rest{parts_.total(), last_->used_bytes - parts_.total()};
      rest_ = std::max(rest_.value_or(rest), rest);
    }
    last_.reset();
    other_processes_bytes_.reset();
    const auto own = gpu.used_bytes.find(pid);
    if (own == gpu.used_bytes.end() || own->second == 0) return;
    last_ = Sample{begin_ns, own->second};
    uint64_t others = 0;
    for (const auto& [other, bytes] : gpu.used_bytes) others += other == pid ? 0 : bytes;
    other_processes_bytes_ = others;
  }

  std::optional<uint64_t> other_processes_bytes() const { return other_processes_bytes_; }

  void fill(capture::GpuMemory& gpu) const {
    gpu.time_ns = top_ns_;
    gpu.parts = top_;
    if (capacity_bytes_ != 0) gpu.capacity_bytes = capacity_bytes_;
    if (rest_) gpu.rest_bytes = rest_->second;
    gpu.is_rest_estimated = rest_ && rest_->first != top_.total();
  }

 private:
  struct Sample {
    uint64_t begin_ns;
    uint64_t used_bytes;
  };
  /// What the process held, and what NVML counted beyond that.
  using Rest = std::pair<uint64_t, uint64_t>;

  capture::GpuParts parts_;
  uint64_t changed_ns_ = 0;
  capture::GpuParts top_;
  uint64_t top_ns_ = 0;
  std::optional<Sample> last_;
  std::optional<Rest> rest_;
  uint64_t capacity_bytes_ = 0;
  std::optional<uint64_t> other_processes_bytes_;
};

}  // namespace memtally::collect
