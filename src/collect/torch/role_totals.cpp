#include "collect/torch/role_totals.hpp"

#include <algorithm>

namespace memtally::collect {
namespace {

using capture::RoleBytes;
using capture::RoleMoment;

/// The highest moment in each part of a step, and in each of some equal stretches.
void add_step_moments(capture::TensorRoles& roles) {
  constexpr size_t kCoursePoints = 48;
  const size_t count = roles.step.empty() ? 0 : roles.step.back().first_moment;
  std::vector<RoleBytes> freed_after(count + 1);
  std::array<RoleBytes, 4> tops;
  std::vector<RoleBytes> course(std::min(count, kCoursePoints));
  RoleBytes live;
  for (const capture::StepTensor& tensor : roles.step) {
    live.of(tensor.role) += tensor.bytes;
    if (tensor.last_moment) freed_after[*tensor.last_moment].of(tensor.role) += tensor.bytes;
    if (tensor.first_moment == 0) continue;
    for (size_t role = 0; role < live.size(); ++role)
      live[role] -= freed_after[tensor.first_moment - 1][role];
    for (RoleBytes* highest : {&tops[static_cast<size_t>(tensor.part)],
                               &course[(tensor.first_moment - 1) * course.size() / count]}) {
      if (live.total() > highest->total()) *highest = live;
    }
  }
  for (size_t part = 0; part < tops.size(); ++part) {
    if (tops[part].total() > 0) roles.moments.push_back({static_cast<RoleMoment::Kind>(part), tops[part]});
  }
  for (const RoleBytes& bytes : course) roles.moments.push_back({RoleMoment::Kind::course, bytes});
}

}  // namespace

void RoleTotals::count(Label label, uint64_t bytes) {
  const auto add_to = [&](RoleBytes& live, RoleBytes& peak) {
    peak.of(label.role) = std::max(peak.of(label.role), live.of(label.role) += bytes);
  };
  add_to(live_bytes_, peak_bytes_);
  if (label.module && *label.module >= modules_.size()) modules_.resize(*label.module + 1);
  for (auto module = label.module; module; module = names_->all()[*module].parent)
    add_to(modules_[*module].live, modules_[*module].peak);
}

void RoleTotals::discount(Label label, uint64_t bytes) {
  live_bytes_.of(label.role) -= bytes;
  for (auto module = label.module; module; module = names_->all()[*module].parent)
    modules_[*module].live.of(label.role) -= bytes;
}

void RoleTotals::add(uint64_t number, Tensor tensor, Label label) {
  count(label, tensor->bytes);
  step_made_bytes_ += tensor->bytes;
  has_step_run_model_ |= label.module && label.role != capture::TensorRole::parameters;
  live_[number] = {number, std::move(tensor), label, ++moments_};
  const uint64_t total = live_bytes_.total();
  if (total > at_peak_.total()) at_peak_ = live_bytes_;
  step_peak_bytes_ = std::max(step_peak_bytes_, total);
}

void RoleTotals::relabel(uint64_t number, Label label) {
  const auto found = live_.find(number);
  if (found == live_.end() || found->second.label == label) return;
  discount(std::exchange(found->second.label, label), found->second.tensor->bytes);
  count(label, found->second.tensor->bytes);
}

void RoleTotals::remove(uint64_t number) {
  auto node = live_.extract(number);
  if (!node) return;
  Counted& counted = node.mapped();
  discount(counted.label, counted.tensor->bytes);
  counted.last_moment = moments_;
  if (live_before_step_ + counted.first_moment <= moments_before_step_ + kMaxStepTensors &&
      live_before_step_ < kMaxStepTensors)
    freed_in_step_.push_back(std::move(counted));
}

void RoleTotals::trace_step(uint64_t number) {
  Step step{number, step_peak_bytes_, step_made_bytes_, moments_before_step_,
            live_before_step_ + moments_ - moments_before_step_ > kMaxStepTensors};
  if (live_before_step_ < kMaxStepTensors) {
    const uint64_t last_moment = moments_before_step_ + kMaxStepTensors - live_before_step_;
    step.tensors = std::move(freed_in_step_);
    for (const auto& [key, counted] : live_) {
      if (counted.first_moment <= last_moment) step.tensors.push_back(counted);
    }
    std::ranges::sort(step.tensors, {}, &Counted::number);
    for (Counted& counted : step.tensors) {
      if (counted.last_moment > last_moment) counted.last_moment.reset();
    }
  }
  traced_ = std::make_shared<const Step>(std::move(step));
}

void RoleTotals::end_step() {
  // The first step is unlike the others: it has the setting up, and most of it lacks the optimizer's state.
  // Of two that are as high, the one that does more is likelier to be the higher at a larger size. The margin
  // keeps a slow leak from being traced at every step.
  const auto exceeds = [](uint64_t bytes, uint64_t other) { return bytes > other + other / 128; };
  if (step_peak_bytes_ > 0 &&
      (++steps_ <= 2 || exceeds(step_peak_bytes_, traced_->peak_bytes) ||
       (!exceeds(traced_->peak_bytes, step_peak_bytes_) && exceeds(step_made_bytes_, traced_->made_bytes))))
    trace_step(steps_);
  step_made_bytes_ = 0;
  has_step_run_model_ = false;
  moments_before_step_ = moments_;
  step_peak_bytes_ = 0;
  live_before_step_ = live_.size();
  freed_in_step_.clear();
}

capture::TensorRoles RoleTotals::finish(std::string device) {
  capture::TensorRoles roles{std::move(device), peak_bytes_, {{RoleMoment::Kind::peak, at_peak_}}};
  if (at_out_of_memory_) roles.moments.push_back({RoleMoment::Kind::out_of_memory, *at_out_of_memory_});
  std::vector<std::optional<uint32_t>> rows(modules_.size());
  for (size_t index = 0; index < modules_.size(); ++index) {
    if (modules_[index].peak.total() == 0) continue;
    const ModuleNames::Module& module = names_->all()[index];
    rows[index] = roles.modules.size();
    roles.modules.push_back({module.model, module.path, module.type, modules_[index].peak});
  }

  roles.has_later_passes = traced_ && has_step_run_model_;
  if (!traced_) trace_step(0);
  roles.is_step_cut = traced_->is_cut;
  roles.step_number = traced_->number;
  roles.step_peak_bytes = traced_->peak_bytes;
  const auto in_step = [&](uint64_t moment) {
    return static_cast<uint32_t>(moment - std::min(moment, traced_->moments_before));
  };
  for (const Counted& counted : traced_->tensors) {
    capture::StepTensor& tensor = roles.step.emplace_back(*counted.tensor);
    tensor.role = counted.label.role;
    tensor.module = counted.label.module ? rows[*counted.label.module] : std::nullopt;
    tensor.first_moment = in_step(counted.first_moment);
    if (counted.last_moment) tensor.last_moment = in_step(*counted.last_moment);
  }
  add_step_moments(roles);
  return roles;
}

}  // namespace memtally::collect
