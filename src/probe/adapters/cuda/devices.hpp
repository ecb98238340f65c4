// The devices that the process has used, and what the driver calls them.
#pragma once

#include <cstdint>

namespace memtally::probe::cuda {

/// Looks up the few functions of the driver that the injection calls. The driver must be loaded.
void find_driver_functions();

/// Returns `ordinal`, having noted that the device needs a name.
uint64_t seen_device(uint32_t ordinal);

/// Sends the name and UUID of each device that was seen since the last call. It calls CUDA, which a callback
/// may not.
void name_new_devices();

/// While any thread captures a graph in the default mode, CUDA fails the capture if another thread makes a
/// call that might synchronise. This exempts the calling thread, whose flushes have nothing to do with the
/// graph.
void allow_calls_during_capture();

}  // namespace memtally::probe::cuda
