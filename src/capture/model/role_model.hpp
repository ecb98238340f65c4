// What PyTorch's tensors are for. docs/reference/training.md says how each role is told.
#pragma once

#include <array>
#include <cstdint>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "capture/model/stack_model.hpp"

namespace memtally::capture {

enum class TensorRole : uint8_t { parameters, gradients, optimizer, activations, inputs, temporaries, other };
constexpr std::array<std::string_view, 7> kRoleNames = {
    "parameters", "gradients", "optimizer", "activations", "inputs", "temporaries", "other"};

/// The bytes that were asked for, without an allocator's rounding.
struct RoleBytes : std::array<uint64_t, kRoleNames.size()> {
  RoleBytes() : array{} {}
  uint64_t& of(TensorRole role) { return (*this)[static_cast<size_t>(role)]; }
  uint64_t of(TensorRole role) const { return (*this)[static_cast<size_t>(role)]; }
  uint64_t total() const { return std::accumulate(begin(), end(), uint64_t{0}); }
};

/// What was live at one instant.
struct RoleMoment {
  enum class Kind : uint8_t {
    peak,
    forward,  ///< These three are the highest in that part of the traced step.
    backward,
    optimizer,
    out_of_memory,
    course,  ///< The highest in each of some equal parts of the traced step, in their order.
  };
  Kind kind = Kind::peak;
  RoleBytes bytes;
};
constexpr std::array<std::string_view, 6> kMomentNames = {"peak",      "forward",       "backward",
                                                          "optimizer", "out of memory", "course"};

/// A module with all those inside it. Models of one class share their rows.
struct ModuleRoles {
  std::string model;  ///< The class of the outermost module.
  std::string name;   ///< Its path in the model, such as "blocks.2.1". Empty for the model itself.
  std::string type;
  RoleBytes peak_bytes;  ///< Each role's own highest.
};

/// A tensor that was live in the traced step. That step's moments are its allocations, numbered from 1.
struct StepTensor {
  uint64_t bytes = 0;
  uint32_t first_moment = 0;            ///< 0 if it is from before the step.
  std::optional<uint32_t> last_moment;  ///< Nothing if it outlived the step.
  TensorRole role = TensorRole::other;
  RoleMoment::Kind part = RoleMoment::Kind::forward;  ///< Of the step, in which it was made.
  std::optional<uint32_t> module;                     ///< An index of `modules`.
  std::string operation;
  std::string dtype;
  std::optional<std::vector<int64_t>> shape;
  StackId stack{};
};

/// The tensors of the host or of one device.
struct TensorRoles {
  std::string device;    ///< Empty for the host.
  RoleBytes peak_bytes;  ///< Each role's own highest.
  std::vector<RoleMoment> moments;
  std::vector<ModuleRoles> modules;  ///< Each after the one that it is in.

  /// The traced step is the highest, and the first only if there is no other. 0 stands for a whole run
  /// without steps.
  uint64_t step_number = 0;
  /// With all of its moments, even if it had more tensors than are kept.
  uint64_t step_peak_bytes = 0;
  bool is_step_cut = false;
  bool has_later_passes = false;  ///< A module ran after the last step.
  std::vector<StepTensor> step;   ///< In the order of their making. Read only with ReadOptions::trace.

  /// Null if there was none.
  const RoleMoment* moment(RoleMoment::Kind kind) const {
    for (const RoleMoment& each : moments) {
      if (each.kind == kind) return &each;
    }
    return nullptr;
  }
};

}  // namespace memtally::capture
