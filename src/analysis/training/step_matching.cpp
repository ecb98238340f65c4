#include "analysis/training/step_matching.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace memtally::analysis {
namespace {

using capture::StepTensor;
using StepGroup = std::vector<const StepTensor*>;

/// The part of the step, or 0 for what was there before; then the operation, the module and the dtype.
using StepKey = std::tuple<size_t, std::string_view, std::string_view, std::string_view>;

std::map<StepKey, StepGroup> step_groups(const capture::TensorRoles& roles) {
  std::map<StepKey, StepGroup> groups;
  for (const StepTensor& tensor : roles.step) {
    const size_t part = tensor.first_moment == 0 ? 0 : static_cast<size_t>(tensor.part);
    const std::string_view module = tensor.module ? std::string_view(roles.modules[*tensor.module].name) : "";
    groups[{part, tensor.operation, module, tensor.dtype}].push_back(&tensor);
  }
  return groups;
}

/// An example and a count for each shape.
using ShapeKey = std::pair<uint64_t, std::optional<std::vector<int64_t>>>;
std::map<ShapeKey, std::pair<const StepTensor*, size_t>> shapes_of(const StepGroup& group) {
  std::map<ShapeKey, std::pair<const StepTensor*, size_t>> shapes;
  for (const StepTensor* tensor : group)
    ++shapes.try_emplace({tensor->bytes, tensor->shape}, tensor, 0).first->second.second;
  return shapes;
}

bool is_scaled_copy(const StepTensor& small, const StepTensor& large, double ratio) {
  if (!small.shape || !large.shape || small.shape->size() != large.shape->size())
    return is_in_proportion(small.bytes, large.bytes, ratio);
  return small.bytes < large.bytes &&
         std::ranges::equal(*small.shape, *large.shape, [&](int64_t from, int64_t to) {
           return from == to || is_in_proportion(from, to, ratio);
         });
}

void pair_by_shape(const StepGroup& larger, const StepGroup& smaller, double ratio, auto&& pair) {
  constexpr size_t kMaxComparisons = 1'000'000;
  auto large_shapes = shapes_of(larger);
  const auto small_shapes = shapes_of(smaller);
  const bool can_search = large_shapes.size() * small_shapes.size() <= kMaxComparisons;
  for (auto& [shape, entry] : large_shapes) {
    auto& [example, count] = entry;
    const auto same = small_shapes.find(shape);
    const size_t same_count = same == small_shapes.end() ? 0 : same->second.second;
    const StepTensor* found = nullptr;
    for (auto each = small_shapes.begin(); can_search && same_count != count && each != small_shapes.end();
         ++each) {
      if (is_scaled_copy(*each->second.first, *example, ratio)) found = each->second.first;
    }
    // Those whose number follows the size are left alone, and so taken to be in proportion.
    const bool multiplies = same_count != count && is_in_proportion(same_count, count, ratio);
    example = found == nullptr && same_count > 0 && !multiplies ? same->second.first : found;
  }
  for (const StepTensor* tensor : larger) pair(tensor, large_shapes.at({tensor->bytes, tensor->shape}).first);
}

}  // namespace

bool is_in_proportion(double small, double large, double ratio) {
  // It leaves room for a few more or fewer, as with a class token or an unpadded convolution.
  constexpr double kSlack = 1.25;
  return large > small && large <= small * ratio * kSlack && large * kSlack >= small * ratio;
}

std::vector<const StepTensor*> counterparts(const capture::TensorRoles& larger,
                                            const capture::TensorRoles& smaller, double ratio) {
  std::vector<const StepTensor*> found(larger.step.size());
  const auto pair = [&](const StepTensor* tensor, const StepTensor* other) {
    found[tensor - larger.step.data()] = other;
  };
  auto small_groups = step_groups(smaller);
  for (const auto& [key, group] : step_groups(larger)) {
    const StepGroup& others = small_groups[key];
    if (others.size() != group.size()) {
      pair_by_shape(group, others, ratio, pair);
      continue;
    }
    for (size_t index = 0; index < group.size(); ++index) pair(group[index], others[index]);
  }
  return found;
}

std::string work_missing_from(const capture::TensorRoles& other, const capture::TensorRoles& one) {
  // A batch of 1 spares up to about a sixth of the tensors. Mixed precision, checkpointing and another
  // optimizer each change half or more of those in some part of the step.
  constexpr size_t kMinMissing = 4, kShareMissing = 3;
  constexpr std::array kParts = {"kept between steps", "made in the forward pass",
                                 "made in the backward pass", "made by the optimizer"};
  struct Counts {
    size_t all = 0, missing = 0;
    const StepTensor* largest = nullptr;
  };
  std::array<Counts, kParts.size()> parts;
  const auto others = step_groups(other);
  for (const auto& [key, group] : step_groups(one)) {
    Counts& counts = parts[std::get<0>(key)];
    counts.all += group.size();
    if (others.contains(key)) continue;
    counts.missing += group.size();
    if (counts.largest == nullptr || group[0]->bytes > counts.largest->bytes) counts.largest = group[0];
  }
  for (size_t part = 0; part < parts.size(); ++part) {
    const auto [all, missing, largest] = parts[part];
    if (largest != nullptr && missing >= kMinMissing && missing * kShareMissing > all) {
      return fmt::format("{} of its {} tensors {}, such as {}{}{}", missing, all, kParts[part],
                         largest->dtype.empty() ? "one" : largest->dtype,
                         largest->operation.empty() ? "" : " from ", largest->operation);
    }
  }
  return "";
}

}  // namespace memtally::analysis
