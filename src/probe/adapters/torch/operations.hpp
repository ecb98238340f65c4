// Observes PyTorch's operations through its RecordFunction callbacks, in all threads.
//
// It reports what a user would name: the operation that was called (aten::linear) and each node of the
// backward pass (AddmmBackward0), but not the operations that those call in turn. Ranges with a name of the
// program's own, such as record_function's, are phases. The end of an optimizer's step is a step.
#pragma once

#include "probe/runtime/imports/loaded_module.hpp"
#include "wire/annotations.hpp"

namespace memtally::probe::torch {

/// `module` is libtorch_cpu. False if its callbacks are not as expected; nothing is registered then.
bool observe_operations(const imports::LoadedModule& module);

/// What the calling thread is doing, as the events of a new tensor carry it.
struct Origin {
  wire::Pass pass;
  uint64_t module;
};
Origin current_origin();

}  // namespace memtally::probe::torch
