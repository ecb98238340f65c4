#include "analysis/training/scaled_step.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/training/step_matching.hpp"

namespace memtally::analysis {

double ScaledStep::Extent::at(double size) const {
  return std::max(0.0, value + (size - sizes[0]) * (slope + curve * (size - sizes[1])));
}

ScaledStep::Law ScaledStep::fit(std::span<const Point> points) {
  const capture::StepTensor& tensor = *points[0].tensor;
  if (points.size() == 1) {
    const auto bytes = static_cast<double>(tensor.bytes);
    return {Basis::assumed, false, {{bytes, bytes / points[0].size, 0, {points[0].size}}}};
  }
  Law law{.has_shape = std::ranges::all_of(points, [&](const Point& point) {
            return tensor.shape && point.tensor->shape && point.tensor->shape->size() == tensor.shape->size();
          })};
  for (size_t axis = 0; axis < (law.has_shape ? tensor.shape->size() : 1); ++axis) {
    const auto value = [&](size_t point) {
      const capture::StepTensor& each = *points[point].tensor;
      return law.has_shape ? static_cast<double>((*each.shape)[axis]) : static_cast<double>(each.bytes);
    };
    const auto slope = [&](size_t point) {
      return (value(point) - value(point + 1)) / (points[point].size - points[point + 1].size);
    };
    const auto outgrows_size = [&](size_t point) {
      return value(point) / points[point].size > value(point + 1) / points[point + 1].size;
    };
    // One that shrinks as the size grows is taken to stay.
    Extent& extent = law.extents.emplace_back(
        Extent{value(0), std::max(0.0, slope(0)), 0, {points[0].size, points[1].size}});
    if (extent.slope == 0) continue;
    Basis basis = outgrows_size(0) ? Basis::faster : Basis::slower;
    if (is_in_proportion(value(1), value(0), points[0].size / points[1].size)) basis = Basis::proportional;
    if (points.size() > 2 && outgrows_size(0) && outgrows_size(1) && slope(0) > slope(1)) {
      extent.curve = (slope(0) - slope(1)) / (points[0].size - points[2].size);
      basis = Basis::curved;
    }
    law.basis = std::max(law.basis, basis);
  }
  return law;
}

ScaledStep::ScaledStep(std::span<const SizedStep> runs) : tensors_(runs.back().roles->step) {
  const SizedStep& largest = runs.back();
  std::vector<std::vector<Point>> points;
  for (const capture::StepTensor& tensor : tensors_) points.push_back({{largest.size, &tensor}});
  for (size_t back = 1; back < std::min<size_t>(runs.size(), 3); ++back) {
    const SizedStep& run = runs[runs.size() - 1 - back];
    for (size_t index = 0;
         const auto* other : counterparts(*largest.roles, *run.roles, largest.size / run.size)) {
      if (other != nullptr) points[index].push_back({run.size, other});
      ++index;
    }
  }
  for (const std::vector<Point>& each : points) laws_.push_back(fit(each));
}

uint64_t ScaledStep::bytes_at(size_t tensor, double size) const {
  // Far more than any memory, and small enough that a step's sum cannot wrap.
  constexpr double kMaxBytes = 0x1p47;
  auto bytes = static_cast<double>(tensors_[tensor].bytes);
  for (const Extent& extent : laws_[tensor].extents) {
    if (extent.value > 0) bytes *= extent.at(size) / extent.value;
  }
  return std::llround(std::min(bytes, kMaxBytes));
}

std::vector<uint64_t> ScaledStep::bytes_at(double size) const {
  std::vector<uint64_t> bytes(tensors_.size());
  for (size_t index = 0; index < bytes.size(); ++index) bytes[index] = bytes_at(index, size);
  return bytes;
}

std::vector<ScaledStep::Peak> ScaledStep::peaks_at(double size) const {
  std::vector<capture::RoleBytes> freed_after(tensors_.size() + 1);
  std::array<Peak, 4> by_part;
  capture::RoleBytes live;
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const capture::StepTensor& tensor = tensors_[index];
    const uint64_t bytes = bytes_at(index, size);
    live.of(tensor.role) += bytes;
    if (tensor.last_moment) freed_after[*tensor.last_moment].of(tensor.role) += bytes;
    if (tensor.first_moment == 0) continue;
    for (size_t role = 0; role < live.size(); ++role)
      live[role] -= freed_after[tensor.first_moment - 1][role];
    Peak& peak = by_part[static_cast<size_t>(tensor.part)];
    if (live.total() > peak.bytes.total()) peak = {tensor.first_moment, tensor.part, live};
  }
  std::vector<Peak> peaks;
  std::ranges::copy_if(by_part, std::back_inserter(peaks), [](const Peak& peak) { return peak.moment != 0; });
  return peaks;
}

ScaledStep::Peak ScaledStep::peak_at(double size) const {
  const std::vector<Peak> peaks = peaks_at(size);
  return peaks.empty() ? Peak()
                       : std::ranges::max(peaks, {}, [](const Peak& peak) { return peak.bytes.total(); });
}

std::vector<capture::StepTensor> ScaledStep::live_at(double size, uint32_t moment) const {
  std::vector<capture::StepTensor> live;
  for (size_t index = 0; index < tensors_.size(); ++index) {
    if (tensors_[index].first_moment > moment || tensors_[index].last_moment.value_or(moment) < moment)
      continue;
    capture::StepTensor& tensor = live.emplace_back(tensors_[index]);
    const Law& law = laws_[index];
    tensor.bytes = bytes_at(index, size);
    if (!law.has_shape && law.basis != Basis::constant) tensor.shape.reset();
    for (size_t axis = 0; law.has_shape && tensor.shape && axis < law.extents.size(); ++axis)
      (*tensor.shape)[axis] = std::llround(std::min(law.extents[axis].at(size), 0x1p62));
  }
  return live;
}

double ScaledStep::share_of_growth(double size, Basis basis) const {
  double part = 0, whole = 0;
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const double gain =
        std::abs(static_cast<double>(bytes_at(index, size)) - static_cast<double>(tensors_[index].bytes));
    whole += gain;
    if (laws_[index].basis == basis) part += gain;
  }
  return whole > 0 ? part / whole : 0;
}

}  // namespace memtally::analysis
