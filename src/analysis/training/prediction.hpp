// What a PyTorch program will need at a size that it has not been run with.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "analysis/job.hpp"
#include "analysis/memory/buffers.hpp"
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

  /// For a question of what fits. If nothing does, `size` is 1.
  std::optional<uint64_t> limit_bytes;
  /// With three runs or more: how far the others' prediction of the largest is off, as a share of it.
  std::optional<double> test_error;
  std::vector<std::string> assumptions;
  std::vector<std::string> warnings;

  uint64_t total_bytes() const { return peak.bytes.total() + overhead_bytes; }
  bool fits() const { return !limit_bytes || total_bytes() <= *limit_bytes; }
};

class Predictor {
 public:
  /// The runs have rising sizes, and must outlive it. Without a `device`, it takes the fullest one, or else
  /// the host. Throws PredictionError for runs that do not match.
  Predictor(std::span<const SizedJob> runs, const std::optional<std::string>& device);

  Prediction at(uint64_t size) const;
  Prediction largest_within(uint64_t limit_bytes) const;

 private:
  void add_overhead(Prediction& prediction) const;
  void add_caveats(Prediction& prediction) const;

  std::span<const SizedJob> runs_;
  const Process* process_ = nullptr;  ///< Of the largest run.
  std::vector<SizedStep> steps_;
  ScaledStep scaled_;
};

}  // namespace memtally::analysis
