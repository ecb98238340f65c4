#include "collect/torch/role_tracker.hpp"

#include <tuple>

#include "collect/heap/named_heaps.hpp"

namespace memtally::collect {

using capture::TensorRole;
using wire::Mark;
using wire::Pass;

RoleTracker::Tensor* RoleTracker::find(uint64_t address) {
  const auto found = live_.find(address);
  return found == live_.end() ? nullptr : found->second.get();
}

void RoleTracker::on_created(const wire::BufferCreated& buffer, const std::string& device,
                             std::string_view operation, base::StackId stack) {
  using Part = capture::RoleMoment::Kind;
  const auto [memory, is_new] = memories_.try_emplace(device, totals_.size());
  if (is_new) totals_.emplace_back(names_);
  auto tensor = live_[buffer.id] = std::make_shared<Tensor>();
  tensor->bytes = buffer.bytes;
  tensor->part = buffer.pass == Pass::backward    ? Part::backward
                 : buffer.pass == Pass::optimizer ? Part::optimizer
                                                  : Part::forward;
  tensor->operation = operation;
  tensor->stack = stack;
  tensor->number = ++newest_;
  tensor->memory = memory->second;
  tensor->pass = buffer.pass;
  tensor->module_object = buffer.module;
  tensor->step = steps_;
  (buffer.pass == Pass::none ? newest_outside_passes_ : newest_in_pass_) = newest_;
  if (buffer.pass == Pass::backward) newest_in_backward_ = newest_;
  push({Change::Kind::made, std::move(tensor)});
}

void RoleTracker::on_described(const wire::BufferDescribed& description) {
  Tensor* tensor = find(description.id);
  if (!tensor) return;
  tensor->dtype = label_from(description.dtype);
  if (description.has_shape && description.shape.size() <= kMaxBufferRank)
    tensor->shape.emplace(description.shape.begin(), description.shape.end());
}

void RoleTracker::on_destroyed(uint64_t address) {
  auto node = live_.extract(address);
  if (!node) return;
  Tensor& tensor = *node.mapped();
  tensor.freed_after = newest_;
  tensor.died_in_its_step = tensor.step == steps_;
  tensor.died_in_its_pass = tensor.died_in_its_step && tensor.number > newest_outside_passes_;
  tensor.died_before_backward = tensor.number > newest_in_backward_;
  push({Change::Kind::freed, std::move(node.mapped())});
}

void RoleTracker::on(const wire::TensorMarked& marked) {
  const auto found = live_.find(marked.address);
  if (found == live_.end() || marked.mark > Mark::packed) return;
  Tensor& tensor = *found->second;
  const auto before = std::tuple(tensor.marks, tensor.module_object, tensor.is_saved_again);
  if (marked.mark >= Mark::saved)
    tensor.is_saved_again |= std::exchange(tensor.saved_in_step, steps_).value_or(steps_) != steps_;
  if (marked.mark == Mark::parameter || marked.mark == Mark::constant) {
    // Tied weights go to the first module that has them.
    if (marked.owner != 0 &&
        std::exchange(tensor.model_number, names_.model_number()) != names_.model_number())
      tensor.module_object = marked.owner;
  } else if (marked.mark == Mark::gradient || marked.mark == Mark::state) {
    Tensor* owner = find(marked.owner);
    // Reentrant checkpointing makes leaves of a module's results, and their gradients are only passing by.
    if (marked.mark == Mark::gradient && owner && !owner->has(Mark::parameter)) {
      if (owner->pass != Pass::none) return;
      if (!std::exchange(owner->is_trained, true) && owner->is_counted)
        push({Change::Kind::marked, live_.at(marked.owner)});
    }
    if (!tensor.has(Mark::parameter)) tensor.module_object = owner ? owner->module_object : 0;
  }
  tensor.marks |= 1U << static_cast<unsigned>(marked.mark);
  if (tensor.is_counted && before != std::tuple(tensor.marks, tensor.module_object, tensor.is_saved_again))
    push({Change::Kind::marked, found->second});
}

TensorRole RoleTracker::role_of(const Tensor& tensor) const {
  if (tensor.has(Mark::parameter)) return TensorRole::parameters;
  if (tensor.has(Mark::gradient)) return TensorRole::gradients;
  if (tensor.has(Mark::state)) return TensorRole::optimizer;
  if (tensor.has(Mark::constant)) return TensorRole::other;
  const bool is_input =
      tensor.has(Mark::plain_input) || (tensor.has(Mark::tracked_input) && tensor.is_trained);
  if (is_input && tensor.pass == Pass::none) return TensorRole::inputs;
  if (tensor.is_trained) return TensorRole::parameters;
  if (tensor.is_saved_again) return TensorRole::other;
  if (tensor.has(Mark::saved) || (tensor.has(Mark::packed) && !tensor.died_before_backward))
    return TensorRole::activations;
  // Its step or its pass must have gone on afterwards, since everything is freed when the program ends.
  const bool is_temporary = (tensor.died_in_its_step && tensor.step < steps_) ||
                            (tensor.died_in_its_pass && tensor.freed_after < newest_in_pass_);
  return is_temporary ? TensorRole::temporaries : TensorRole::other;
}

void RoleTracker::on_step() {
  if (totals_.empty()) return void(++steps_);
  ++waiting_steps_;
  ++steps_;
  push({Change::Kind::step_ended});
  while (waiting_steps_ > 2) count_oldest();
}

void RoleTracker::on(const wire::OptimizerSeen& seen) {
  if (stepped_optimizers_.contains(seen.id) || stepped_optimizers_.size() == kMaxWaiting)
    stepped_optimizers_.clear();
  stepped_optimizers_.insert(seen.id);
  if (stepped_optimizers_.size() == 1) return;
  // The newest end is this optimizer's own, and the one before it was no end after all.
  int ends = 0;
  for (auto change = waiting_.rbegin(); change != waiting_.rend(); ++change) {
    if (change->kind != Change::Kind::step_ended || ++ends < 2) continue;
    change->kind = Change::Kind::step_went_on;
    return;
  }
}

void RoleTracker::on_out_of_memory(const std::string& device) {
  if (const auto memory = memories_.find(device); memory != memories_.end())
    push({Change::Kind::out_of_memory, nullptr, memory->second});
}

void RoleTracker::push(Change change) {
  waiting_.push_back(std::move(change));
  if (waiting_.size() > kMaxWaiting) count_oldest();
}

void RoleTracker::count_oldest() {
  const Change& change = waiting_.front();
  apply(change, totals_);
  if (change.tensor) change.tensor->is_counted = true;
  waiting_steps_ -= change.kind == Change::Kind::step_ended || change.kind == Change::Kind::step_went_on;
  waiting_.pop_front();
}

void RoleTracker::apply(const Change& change, std::vector<RoleTotals>& totals) const {
  const Tensor* tensor = change.tensor.get();
  const auto label = [&] {
    return RoleTotals::Label{role_of(*tensor), names_.index_of(tensor->module_object)};
  };
  switch (change.kind) {
    case Change::Kind::made:
      return totals[tensor->memory].add(tensor->number, change.tensor, label());
    case Change::Kind::marked:
      return totals[tensor->memory].relabel(tensor->number, label());
    case Change::Kind::freed:
      return totals[tensor->memory].remove(tensor->number);
    case Change::Kind::step_ended:
      for (RoleTotals& each : totals) each.end_step();
      return;
    case Change::Kind::step_went_on:
      return;
    case Change::Kind::out_of_memory:
      return totals[change.number].note_out_of_memory();
  }
}

void RoleTracker::fill(capture::Process& process) const {
  std::vector<RoleTotals> totals = totals_;
  for (const Change& change : waiting_) apply(change, totals);
  process.roles.clear();
  for (const auto& [device, memory] : memories_) process.roles.push_back(totals[memory].finish(device));
}

}  // namespace memtally::collect
