// Bounds what one process's stacks cost the collector and the capture.
//
// Costs are estimates of bytes in the capture. As a job's stacks add up, detail goes in three stages:
//
// 1. Small requests that are made while a Python library is imported go to the import. Reports show them that
//    way in any case, and they are most of the stacks of a PyTorch job.
// 2. Light stacks are folded into a few of their frames.
// 3. For each further step of cost, a stack must ask for twice as much to be heavy, and now and then a folded
//    stack keeps fewer frames. So the cost grows only as the logarithm of the largest request.
//
// No stage loses a byte, and a stack that has been stored is never taken away.
#pragma once

#include <algorithm>
#include <cstdint>

#include "wire/stack_folding.hpp"

namespace memtally::collect {

/// What the processes of a run share.
struct JobStackCost {
  bool is_unlimited = false;  ///< For --all-stacks.
  uint64_t bytes = 0;
};

class StackBudget {
 public:
  explicit StackBudget(JobStackCost& job) : job_(job) {}

  /// A frame has a name, a file and a line. A row has its counts, and what it holds at several moments.
  void charge(size_t nodes, size_t frames, size_t rows) {
    const uint64_t bytes = 6 * nodes + 120 * frames + 40 * rows;
    job_.bytes += bytes;
    own_bytes_ += bytes;
    if (whole_bytes_ == 0 && is_past(kFoldLightBytes)) whole_bytes_ = own_bytes_;
  }

  bool folds_imports() const { return is_past(kFoldImportsBytes); }
  bool folds_light_stacks() const { return whole_bytes_ != 0; }

  /// For RingHeader::heavy_stack_shift. The processes of a costly job begin with a higher threshold.
  uint32_t heavy_shift() const {
    if (!folds_light_stacks()) return 0;
    return std::min<uint64_t>(own_steps() + std::min((job_.bytes - kFoldLightBytes) >> 20, kMaxJobSteps), 32);
  }

  /// How many of its innermost frames a folded stack keeps.
  size_t inner_frames() const {
    const uint64_t steps = own_steps();
    return steps < 6 ? 6 : steps < 12 ? 2 : steps < 24 ? 1 : 0;
  }

 private:
  // With these, tests/frameworks/test_torch.py records a training run in under 5 MB.
  static constexpr uint64_t kFoldImportsBytes = 512 << 10;
  static constexpr uint64_t kFoldLightBytes = 3 << 20;
  /// A small process keeps every stack, even in a costly job.
  static constexpr uint64_t kSmallProcessBytes = 16 << 10;
  /// However costly the job, a new process stores any stack that asks for 1 MiB.
  static constexpr uint64_t kMaxJobSteps = 6;

  bool is_past(uint64_t job_bytes) const {
    return !job_.is_unlimited && job_.bytes > job_bytes && own_bytes_ > kSmallProcessBytes;
  }

  /// A step is an eighth of what the process was able to store whole.
  uint64_t own_steps() const {
    return whole_bytes_ == 0 ? 0
                             : (own_bytes_ - whole_bytes_) / std::max<uint64_t>(whole_bytes_ / 8, 128 << 10);
  }

  JobStackCost& job_;
  uint64_t own_bytes_ = 0;
  uint64_t whole_bytes_ = 0;  ///< `own_bytes_` when it began to fold light stacks.
};

}  // namespace memtally::collect
