// A traced step at any size, from a few runs at small ones.
//
// The peak alone cannot be fitted: at batch 1 and 2 it lies in the optimizer and barely moves, and at 64 it
// lies in the activations. So each extent of each tensor is fitted, and the largest run's step is replayed
// with the new sizes. With sequences of 128 and 256, for example:
//
//     weights     [768,768]      [768,768]       stay as they are
//     hidden      [8,128,768]    [8,256,768]     grow with the size
//     attention   [8,128,128]    [8,256,256]     grow with its square
#pragma once

#include <array>
#include <span>
#include <vector>

#include "capture/model/role_model.hpp"

namespace memtally::analysis {

struct SizedStep {
  double size = 0;
  const capture::TensorRoles* roles = nullptr;
};

class ScaledStep {
 public:
  /// At least two, of rising sizes. It fits the last three.
  explicit ScaledStep(std::span<const SizedStep> runs);

  /// What is known of how a tensor grows.
  enum class Basis : uint8_t {
    constant,
    proportional,  ///< Each extent stays, or is about in proportion to the size.
    curved,        ///< An extent grows faster than that, and three runs have given its curve.
    slower,
    faster,   ///< As `curved`, but it is taken to be a straight line.
    assumed,  ///< It is in the largest run alone, and is taken to be in proportion.
  };

  struct Peak {
    uint32_t moment = 0;
    capture::RoleMoment::Kind part = capture::RoleMoment::Kind::forward;
    capture::RoleBytes bytes;
  };
  /// The highest moment of each part of the step, in their order.
  std::vector<Peak> peaks_at(double size) const;
  Peak peak_at(double size) const;

  /// The tensors of that moment, with their new bytes and shapes.
  std::vector<capture::StepTensor> live_at(double size, uint32_t moment) const;
  /// Of each of the largest run's tensors.
  std::vector<uint64_t> bytes_at(double size) const;
  /// The share of the bytes that the step gains by `size` which is on that basis.
  double share_of_growth(double size, Basis basis) const;

 private:
  /// A polynomial through up to three points, in Newton's form.
  struct Extent {
    double at(double size) const;
    double value = 0, slope = 0, curve = 0;
    std::array<double, 2> sizes{};
  };
  struct Law {
    Basis basis = Basis::constant;
    bool has_shape = false;  ///< Otherwise the only extent is its bytes.
    std::vector<Extent> extents;
  };
  struct Point {
    double size;
    const capture::StepTensor* tensor;
  };

  /// The points are of falling sizes.
  static Law fit(std::span<const Point> points);
  uint64_t bytes_at(size_t tensor, double size) const;

  const std::vector<capture::StepTensor>& tensors_;
  std::vector<Law> laws_;
};

}  // namespace memtally::analysis
