// What a PyTorch program will need at a size that it has not been run with.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "analysis/job.hpp"
#include "analysis/memory/buffers.hpp"
#include "analysis/training/cache_model.hpp"
#include "analysis/training/scaled_step.hpp"

namespace memtally::analysis {

struct SizedJob {
  uint64_t size = 0;
  Job job;  ///< Of one capture, loaded with its trace.
};

struct PredictionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Prediction {
  uint64_t size = 0;
  std::string device;  ///< Empty for the host.
  ScaledStep::Peak peak;
  std::vector<ScaledStep::Peak> parts;
  std::vector<BufferRow> tensors;  ///< At the peak.
  uint64_t overhead_bytes = 0;     ///< What the largest run needed besides its tensors.

  /// What PyTorch's CUDA cache would reserve on a GPU that has room. Nothing if there is no such cache.
  std::optional<uint64_t> reserved_bytes;

  /// For a question of what fits. If nothing does, `size` is 1.
  std::optional<uint64_t> limit_bytes;
  bool fits = true;
  /// The size that would fit with expandable segments, if that is larger.
  std::optional<uint64_t> expandable_size;
  /// With three runs or more: how far the others' prediction of the largest is off, as a share of it.
  std::optional<double> test_error;
  std::vector<std::string> assumptions;
  std::vector<std::string> warnings;

  uint64_t total_bytes() const { return peak.bytes.total() + overhead_bytes; }
};

class Predictor {
 public:
  /// The runs have rising sizes, and must outlive it. Without a `device`, it takes the fullest one, or else
  /// the host. Throws PredictionError for runs that do not match.
  Predictor(std::span<const SizedJob> runs, const std::optional<std::string>& device);

  Prediction at(uint64_t size) const;
  Prediction largest_within(uint64_t limit_bytes) const;

 private:
  /// Null for the host.
  const capture::GpuMemory* gpu() const;
  /// Nothing unless the runs used PyTorch's own CUDA cache.
  std::optional<CacheSettings> cache_settings() const;
  /// The size below the first at which the cache runs out, up to `most`. It is 0 if that is the first.
  uint64_t largest_in_cache(uint64_t most, CacheSettings settings) const;
  void add_overhead(Prediction& prediction) const;
  void add_caveats(Prediction& prediction) const;

  std::span<const SizedJob> runs_;
  const Process* process_ = nullptr;  ///< Of the largest run.
  std::vector<SizedStep> steps_;
  ScaledStep scaled_;
};

}  // namespace memtally::analysis
