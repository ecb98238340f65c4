// Tells the frees that Python's cycle collector causes from all others.
#pragma once

#include "probe/adapters/python/interpreter.hpp"
#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::python {

/// The interpreter's own flag, or one that is always 0 if that has not been found.
extern constinit const int* collecting_flag [[gnu::visibility("hidden")]];
/// Its value when this thread last told the collector.
extern constinit thread_local int was_collecting [[gnu::visibility("hidden")]];

void find_cycle_collector(const Interpreter& python, const imports::LoadedModule& module);

[[gnu::always_inline]] inline bool has_collection_begun_or_ended() {
  return __atomic_load_n(collecting_flag, __ATOMIC_RELAXED) != was_collecting;
}

/// Tells the collector of any change, and that Python is finalizing. The thread must hold the GIL.
void report_collection();

}  // namespace memtally::probe::python
