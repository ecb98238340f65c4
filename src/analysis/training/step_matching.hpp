// Finds the same tensors in the traced steps of two runs that differ in one size, such as the batch's.
//
// Tensors are grouped by their operation, module and dtype, and paired in the order of their making. Where a
// group is longer in one run, because a batch of 1 needs fewer copies or each sample has tensors of its own,
// they are paired by their shapes.
#pragma once

#include <string>
#include <vector>

#include "capture/model/role_model.hpp"

namespace memtally::analysis {

/// For each tensor of `larger`, its counterpart in `smaller` or null. `ratio` is that of their sizes.
std::vector<const capture::StepTensor*> counterparts(const capture::TensorRoles& larger,
                                                     const capture::TensorRoles& smaller, double ratio);

/// A clause on what `one` does and `other` does not, if that shows them to be different work. Else empty.
std::string work_missing_from(const capture::TensorRoles& other, const capture::TensorRoles& one);

/// Whether an extent that goes from `small` to `large` is about in proportion to the size.
bool is_in_proportion(double small, double large, double ratio);

}  // namespace memtally::analysis
