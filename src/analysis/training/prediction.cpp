#include "analysis/training/prediction.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/training/roles.hpp"
#include "analysis/training/step_matching.hpp"
#include "analysis/units.hpp"

namespace memtally::analysis {
namespace {

using Basis = ScaledStep::Basis;

struct Traced {
  const Process* process = nullptr;
  const TensorRoles* roles = nullptr;
};

const std::string& path_of(const SizedJob& run) { return run.job.files[0].path; }

Traced find_traced(const SizedJob& run, const std::optional<std::string>& device) {
  const auto rank = [](const TensorRoles& roles) {
    return std::pair(!roles.device.empty(), roles.step_peak_bytes);
  };
  Traced best;
  for (const Process& process : run.job.processes) {
    for (const TensorRoles& roles : process.roles) {
      if (roles.device == device.value_or(roles.device) &&
          (best.roles == nullptr || rank(roles) > rank(*best.roles)))
        best = {&process, &roles};
    }
  }
  if (best.roles == nullptr) {
    throw PredictionError(
        run.job.files[0].format < 3
            ? path_of(run) + " is from a memtally that traced no step; record it again"
            : fmt::format("{} has no PyTorch tensors{}", path_of(run),
                          !device ? "" : " on " + (device->empty() ? "the host" : *device)));
  }
  if (best.roles->is_step_cut || best.roles->step.empty()) {
    throw PredictionError(path_of(run) +
                          " has too many tensors in a step for that to be traced whole; record "
                          "fewer passes in each step, or fewer batches or tokens");
  }
  if (best.roles->step_number == 0 && best.process->exit_status != 0)
    throw PredictionError(path_of(run) + " has no whole step: its program failed, or has not finished");
  return best;
}

void require_same_work(const SizedJob& one, const TensorRoles& its, const SizedJob& other,
                       const TensorRoles& others) {
  const auto parameters = [](const TensorRoles& roles) {
    return static_cast<double>(roles.peak_bytes.of(TensorRole::parameters));
  };
  // A table of positions may follow the length of the sequences.
  if (parameters(its) > 1.02 * parameters(others)) {
    throw PredictionError(fmt::format("{} and {} are of different models: their parameters take {} and {}",
                                      path_of(one), path_of(other), bytes_text(parameters(its)),
                                      bytes_text(parameters(others))));
  }
  if (const std::string missing = work_missing_from(others, its); !missing.empty()) {
    throw PredictionError(
        fmt::format("{} and {} do different work: the second lacks {}; record both with the same precision, "
                    "checkpointing and optimizer",
                    path_of(one), path_of(other), missing));
  }
}

std::vector<SizedStep> matching_steps(std::span<const SizedJob> runs,
                                      const std::optional<std::string>& device) {
  const TensorRoles& largest = *find_traced(runs.back(), device).roles;
  std::vector<SizedStep> steps;
  for (const SizedJob& run : runs) {
    const TensorRoles& roles = *find_traced(run, largest.device).roles;
    if ((roles.step_number == 1) != (largest.step_number == 1) ||
        (roles.step_number == 0) != (largest.step_number == 0)) {
      throw PredictionError(
          fmt::format("{} and {} cannot be compared, since one has too few steps; record at least two",
                      path_of(run), path_of(runs.back())));
    }
    require_same_work(run, roles, runs.back(), largest);
    require_same_work(runs.back(), largest, run, roles);
    steps.push_back({static_cast<double>(run.size), &roles});
  }
  return steps;
}

/// The last number from `holds` up to below `fails` for which `test` is true.
uint64_t last_that_holds(uint64_t holds, uint64_t fails, auto test) {
  while (fails - holds > 1) {
    const uint64_t middle = holds + (fails - holds) / 2;
    (test(middle) ? holds : fails) = middle;
  }
  return holds;
}

uint64_t made_bytes(const TensorRoles& roles) {
  uint64_t bytes = 0;
  for (const capture::StepTensor& tensor : roles.step) bytes += tensor.first_moment != 0 ? tensor.bytes : 0;
  return bytes;
}

}  // namespace

Predictor::Predictor(std::span<const SizedJob> runs, const std::optional<std::string>& device)
    : runs_(runs),
      process_(find_traced(runs.back(), device).process),
      steps_(matching_steps(runs, device)),
      scaled_(steps_) {
  for (size_t run = 1; run < runs.size(); ++run) {
    if (made_bytes(*steps_[run].roles) > made_bytes(*steps_[run - 1].roles)) continue;
    throw PredictionError(
        fmt::format("the tensors of {} are no larger than those of {}; check the sizes {} and {}",
                    path_of(runs[run]), path_of(runs[run - 1]), runs[run].size, runs[run - 1].size));
  }
  if (scaled_.share_of_growth(2 * steps_.back().size, Basis::faster) > 0.5 && runs.size() == 2) {
    throw PredictionError(fmt::format(
        "most tensors of {} have grown faster than from {} to {}; check those sizes, or add a third capture",
        path_of(runs[1]), runs[0].size, runs[1].size));
  }
}

Prediction Predictor::at(uint64_t size) const {
  const auto real_size = static_cast<double>(size);
  Prediction prediction{size, steps_.back().roles->device, scaled_.peak_at(real_size),
                        scaled_.peaks_at(real_size)};
  std::vector<capture::BufferGroup> groups;
  for (const capture::StepTensor& tensor : scaled_.live_at(real_size, prediction.peak.moment)) {
    groups.push_back({.bytes = tensor.bytes,
                      .count = 1,
                      .name = std::string(capture::kRoleNames[static_cast<size_t>(tensor.role)]),
                      .dtype = tensor.dtype,
                      .shape = tensor.shape,
                      .operation = tensor.operation,
                      .stack = tensor.stack});
  }
  prediction.tensors = buffer_rows(runs_.back().job.stacks, groups);
  prediction.assumptions.emplace_back(
      "Only the size changes: the same operations run in the same order, on inputs that are alike in all "
      "else.");
  add_overhead(prediction);
  add_caveats(prediction);
  return prediction;
}

Prediction Predictor::largest_within(uint64_t limit_bytes) const {
  const uint64_t room = limit_bytes - std::min(limit_bytes, at(1).overhead_bytes);
  const uint64_t most = last_that_holds(0, uint64_t{1} << 40, [&](uint64_t size) {
    return scaled_.peak_at(static_cast<double>(size)).bytes.total() <= room;
  });
  const std::optional<CacheSettings> cache = cache_settings();
  const uint64_t size = cache ? largest_in_cache(most, {cache->is_expandable, room}) : most;
  Prediction prediction = at(std::max<uint64_t>(size, 1));
  prediction.limit_bytes = limit_bytes;
  prediction.fits = size > 0;
  if (const uint64_t better = cache ? largest_in_cache(most, {true, room}) : 0; better > size)
    prediction.expandable_size = better;
  return prediction;
}

// A size can fit by luck where a smaller one does not, so this goes upwards.
uint64_t Predictor::largest_in_cache(uint64_t most, CacheSettings settings) const {
  constexpr uint64_t kTries = 200;
  // Larger sizes can bring other kernels, with code and workspaces of their own.
  settings.limit_bytes -= settings.limit_bytes / 50;
  const auto fits = [&](uint64_t size) {
    return replay_in_cache(steps_.back().roles->step, scaled_.bytes_at(static_cast<double>(size)), settings)
        .has_value();
  };
  for (uint64_t size = 0; size < most;) {
    const uint64_t next = std::min(most, size + 1 + most / kTries);
    if (!fits(next)) return last_that_holds(size, next, fits);
    size = next;
  }
  return most;
}

const capture::GpuMemory* Predictor::gpu() const {
  const auto found =
      std::ranges::find(process_->gpus, steps_.back().roles->device, &capture::GpuMemory::device);
  return found == process_->gpus.end() ? nullptr : &*found;
}

std::optional<CacheSettings> Predictor::cache_settings() const {
  const capture::GpuMemory* memory = gpu();
  if (memory == nullptr || memory->detail == capture::CacheDetail::blocks) return {};
  return CacheSettings{std::ranges::count(memory->events, capture::CacheEvent::Action::segment_map,
                                          &capture::CacheEvent::action) > 0};
}

void Predictor::add_overhead(Prediction& prediction) const {
  const uint64_t tensor_bytes = tensor_peak_bytes(*steps_.back().roles);
  const std::string& path = path_of(runs_.back());
  if (prediction.device.empty()) {
    prediction.overhead_bytes = process_->peak_rss_bytes - std::min(process_->peak_rss_bytes, tensor_bytes);
    prediction.assumptions.push_back(fmt::format(
        "The rest of the process's RSS stays at the {} of {}. What malloc keeps of freed tensors may grow.",
        bytes_text(prediction.overhead_bytes), path));
    return;
  }
  const capture::GpuMemory* memory = gpu();
  if (memory == nullptr) return;
  prediction.overhead_bytes = memory->parts.other_blocks.value_or(0) + memory->rest_bytes.value_or(0);
  if (prediction.overhead_bytes > 0) {
    prediction.assumptions.push_back(
        fmt::format("What the process has on the GPU outside PyTorch's cache stays at the {} of {}.",
                    bytes_text(prediction.overhead_bytes), path));
  }
  const std::optional<CacheSettings> cache = cache_settings();
  prediction.assumptions.emplace_back(cache ? "PyTorch's cache has its default sizes and one stream. Its "
                                              "fragments are from a model of it."
                                            : "The driver's pool is not fragmented, so leave some room.");
  if (cache && !cache->is_expandable)
    prediction.reserved_bytes = replay_in_cache(
        steps_.back().roles->step, scaled_.bytes_at(static_cast<double>(prediction.size)), *cache);
  if (!memory->rest_bytes) {
    prediction.warnings.emplace_back(
        "NVML did not say what CUDA itself takes, so that is not included. It is often several hundred MiB.");
  }
}

void Predictor::add_caveats(Prediction& prediction) const {
  constexpr double kNotableShare = 0.02;
  const TensorRoles& roles = *steps_.back().roles;
  const double largest_size = steps_.back().size;
  const std::string& path = path_of(runs_.back());
  const auto share = [&](Basis basis) {
    return scaled_.share_of_growth(static_cast<double>(prediction.size), basis);
  };
  if (const double part = share(Basis::assumed); part > kNotableShare) {
    prediction.assumptions.push_back(fmt::format(
        "The tensors that only {} has, which make {} of the growth, are in proportion to the size.", path,
        share_text(part, 1)));
  }
  if (const double part = share(Basis::faster) + share(Basis::slower); part > kNotableShare) {
    prediction.warnings.push_back(
        fmt::format("{} of the growth is in tensors that are not in proportion to the size, and is taken to "
                    "go on in a straight line. Check the sizes, and that all batches are padded to one "
                    "length.",
                    share_text(part, 1)));
  }
  const auto traced = static_cast<double>(scaled_.peak_at(largest_size).bytes.total());
  if (const auto peak = static_cast<double>(tensor_peak_bytes(roles)); peak > (1 + kNotableShare) * traced) {
    prediction.warnings.push_back(fmt::format(
        "The tensors of {} reach {} outside its traced step, which has {}. Only that step is predicted.",
        path, bytes_text(peak), bytes_text(traced)));
  }
  if (process_->lost_events > 0)
    prediction.warnings.push_back(path + " has lost events, so its step may be incomplete.");
  if (roles.step_number > 0)
    prediction.assumptions.push_back(
        fmt::format("No other part of the run needs more than its step {}.", roles.step_number));
  if (roles.has_later_passes) {
    prediction.warnings.emplace_back(
        "A model also ran after the last step, as in an evaluation. That is not predicted, and may need "
        "more. To predict it, record it alone.");
  }
  if (roles.step_number == 1) {
    prediction.warnings.emplace_back(
        "The runs have one step each. Later steps begin with the optimizer's state, and may need more: "
        "record two.");
  }
  if (steps_.size() < 3) return;
  // The highest moment may be one that the size does not change, so every part of the step is tested.
  const auto expected = ScaledStep(std::span(steps_).first(steps_.size() - 1)).peaks_at(largest_size);
  prediction.test_error = 0;
  for (const ScaledStep::Peak& real : scaled_.peaks_at(largest_size)) {
    const auto guess = std::ranges::find(expected, real.part, &ScaledStep::Peak::part);
    if (guess == expected.end()) continue;
    const double error =
        static_cast<double>(guess->bytes.total()) / static_cast<double>(real.bytes.total()) - 1;
    if (std::abs(error) > std::abs(*prediction.test_error)) prediction.test_error = error;
  }
  if (std::abs(*prediction.test_error) > kNotableShare) {
    prediction.warnings.push_back(fmt::format(
        "The smaller runs miss {} by {}. {}", path, share_text(std::abs(*prediction.test_error), 1),
        share(Basis::curved) > kNotableShare
            ? "Some extents grow as the square, which is now allowed for. A further capture would test that."
            : "The prediction may be as far off, or further."));
  }
}

}  // namespace memtally::analysis
