// Gives CUPTI up to a program that wants it for itself, as torch.profiler does.
//
// CUPTI has one subscriber and one pair of buffer callbacks. Left alone, the program would be refused the
// first, and would replace the second and be handed buffers that it never gave out.
#pragma once

#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::cuda {

/// As for imports::Interception.
void consider(const imports::LoadedModule& module);
void apply(const imports::LoadedModule& module);

}  // namespace memtally::probe::cuda
