// The sections on a PyTorch model: its tensors by role and by module, its GPUs, and predictions.
#pragma once

#include "analysis/training/prediction.hpp"
#include "report/sections/sections.hpp"

namespace memtally::report {

Table roles_table(const capture::TensorRoles& roles);
/// The few largest modules.
Table leading_modules_table(const capture::TensorRoles& roles, const Extent& extent);
/// Each module under the one that it is in, up to about `max_rows` of the largest.
Table module_tree_table(const capture::TensorRoles& roles, size_t max_rows);
/// Empty if nothing is known beyond the driver's blocks.
Table gpu_table(const Subject& subject, const capture::GpuMemory& gpu);

/// By role, at the top of each part of the step.
Table predicted_roles_table(const analysis::Prediction& prediction);
Table predicted_tensors_table(const analysis::Prediction& prediction, const Extent& extent);

}  // namespace memtally::report
