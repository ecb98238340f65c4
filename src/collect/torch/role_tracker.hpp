// Tells what each of PyTorch's tensors is for.
//
// A role is known only some time after the tensor is made. A gradient is any result of the backward pass
// until it has been accumulated, the optimizer's state is read when its step has ended, and a temporary shows
// itself by being freed. So allocations and frees wait in a queue, and are added up two steps later, each
// tensor under the role that it turned out to have:
//
//     added up                 waiting
//     … | step 3 |   step 4 | step 5 | step 6 so far
//
// With several optimizers, as in a GAN, what is traced as one step lasts until any of them would step again.
#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <map>

#include "capture/model/model.hpp"
#include "collect/annotations/buffer_listener.hpp"
#include "collect/torch/role_totals.hpp"

namespace memtally::collect {

class RoleTracker final : public BufferListener {
 public:
  RoleTracker() = default;
  RoleTracker(const RoleTracker&) = delete;
  RoleTracker& operator=(const RoleTracker&) = delete;

  void on_created(const wire::BufferCreated& buffer, const std::string& device, std::string_view operation,
                  base::StackId stack) override;
  void on_described(const wire::BufferDescribed& description) override;
  void on_destroyed(uint64_t address) override;

  void on(const wire::ModuleSeen& seen) { names_.on(seen); }
  void on(const wire::TensorMarked& marked);
  void on(const wire::OptimizerSeen& seen);
  void on_step();
  void on_out_of_memory(const std::string& device);

  void fill(capture::Process& process) const;

 private:
  /// If a step has more changes, the oldest are added up sooner.
  static constexpr size_t kMaxWaiting = 100'000;

  struct Tensor : capture::StepTensor {
    bool has(wire::Mark mark) const { return (marks >> static_cast<unsigned>(mark) & 1) != 0; }

    uint64_t number = 0;
    uint32_t memory = 0;
    wire::Pass pass = wire::Pass::none;
    uint64_t module_object = 0;
    uint64_t model_number = 0;  ///< When a module last claimed it.
    uint64_t step = 0;          ///< How many had ended when it was made.
    uint8_t marks = 0;
    bool is_trained = false;  ///< It got a gradient, and no module made it.
    bool is_counted = false;
    std::optional<uint64_t> saved_in_step;
    bool is_saved_again = false;          ///< In a later step, so it is a constant of some kind.
    std::optional<uint64_t> freed_after;  ///< The number of the newest tensor at the time.
    bool died_in_its_step = false;
    bool died_in_its_pass = false;
    bool died_before_backward = false;
  };
  struct Change {
    enum class Kind : uint8_t { made, marked, freed, step_ended, step_went_on, out_of_memory };
    Kind kind;
    std::shared_ptr<Tensor> tensor;
    uint64_t number = 0;  ///< Of the memory that ran out.
  };

  Tensor* find(uint64_t address);
  capture::TensorRole role_of(const Tensor& tensor) const;
  void push(Change change);
  void count_oldest();
  void apply(const Change& change, std::vector<RoleTotals>& totals) const;

  ModuleNames names_;
  std::map<std::string, uint32_t> memories_;  ///< By device: an index of `totals_`.
  std::vector<RoleTotals> totals_;
  absl::flat_hash_map<uint64_t, std::shared_ptr<Tensor>> live_;
  std::deque<Change> waiting_;
  size_t waiting_steps_ = 0;
  uint64_t steps_ = 0;
  absl::flat_hash_set<uint64_t> stepped_optimizers_;
  // The number of the newest tensor: of all, and of those made in each of these places.
  uint64_t newest_ = 0;
  uint64_t newest_outside_passes_ = 0;
  uint64_t newest_in_pass_ = 0;
  uint64_t newest_in_backward_ = 0;
};

}  // namespace memtally::collect
