// Adds up the tensors of one memory by role and by module, and keeps the trace of its highest step.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "capture/model/role_model.hpp"
#include "collect/torch/module_names.hpp"

namespace memtally::collect {

class RoleTotals {
 public:
  /// A step with more is traced up to there.
  static constexpr size_t kMaxStepTensors = 30'000;

  struct Label {
    capture::TensorRole role = capture::TensorRole::other;
    std::optional<ModuleNames::Index> module;
    bool operator==(const Label&) const = default;
  };
  /// Its role, module and moments are not read.
  using Tensor = std::shared_ptr<const capture::StepTensor>;

  explicit RoleTotals(const ModuleNames& names) : names_(&names) {}

  /// `number` rises with each tensor.
  void add(uint64_t number, Tensor tensor, Label label);
  void relabel(uint64_t number, Label label);
  void remove(uint64_t number);
  void note_out_of_memory() { at_out_of_memory_ = live_bytes_; }
  void end_step();

  /// For a copy: it may end the current step.
  capture::TensorRoles finish(std::string device);

 private:
  struct Counted {
    uint64_t number = 0;
    Tensor tensor;
    Label label;
    uint64_t first_moment = 0;  ///< Counted through all steps.
    std::optional<uint64_t> last_moment;
  };
  struct Step {
    uint64_t number = 0;
    uint64_t peak_bytes = 0;
    uint64_t made_bytes = 0;
    uint64_t moments_before = 0;
    bool is_cut = false;
    std::vector<Counted> tensors;
  };
  struct ModuleTotals {
    capture::RoleBytes live, peak;
  };

  void count(Label label, uint64_t bytes);
  void discount(Label label, uint64_t bytes);
  void trace_step(uint64_t number);

  const ModuleNames* names_;
  absl::flat_hash_map<uint64_t, Counted> live_;
  capture::RoleBytes live_bytes_, peak_bytes_, at_peak_;
  std::optional<capture::RoleBytes> at_out_of_memory_;
  std::vector<ModuleTotals> modules_;

  uint64_t moments_ = 0;
  uint64_t moments_before_step_ = 0;
  uint64_t step_peak_bytes_ = 0;
  uint64_t step_made_bytes_ = 0;
  uint64_t steps_ = 0;
  bool has_step_run_model_ = false;
  size_t live_before_step_ = 0;
  std::vector<Counted> freed_in_step_;
  std::shared_ptr<const Step> traced_;
};

}  // namespace memtally::collect
