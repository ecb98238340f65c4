// Reports PyTorch's CPU tensors as buffers, its operations as operations, and optimizer steps as steps.
//
// A function is hooked by its mangled name, which fixes its parameters. What a version lacks is left out,
// with a warning.
#pragma once

#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::torch {

void consider(const imports::LoadedModule& module);
void apply(const imports::LoadedModule& module);
bool was_missed(const imports::LoadedModule& module);

}  // namespace memtally::probe::torch
