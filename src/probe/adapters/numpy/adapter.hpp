// Reports NumPy's arrays as buffers, with dtype and shape.
//
// NumPy tells tracemalloc of every block of array data, in all threads, so those calls give the bytes. The
// array that the thread made last, while it has no data yet, gives the description.
#pragma once

#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::numpy {

/// Hooks the module if it is NumPy's core.
void apply(const imports::LoadedModule& module);

}  // namespace memtally::probe::numpy
