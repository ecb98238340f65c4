// Samples the objects that Python's own allocator serves, which never reach malloc.
#pragma once

#include "probe/adapters/python/interpreter.hpp"

namespace memtally::probe::python {

/// Wraps the allocator, as tracemalloc does. Call it with the GIL, after Python has chosen its
/// allocators: `-X dev` and PYTHONMALLOC would discard an earlier wrapper.
void watch_small_objects(const Interpreter& python);

/// Neither needs the GIL: each hook forwards with Python's own context, so any mix of the two sets works.
void unwatch_small_objects(const Interpreter& python);

}  // namespace memtally::probe::python
