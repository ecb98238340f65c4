// Follows the trace of PyTorch's CUDA allocator, which adds to its reports of blocks: their requested size
// and stream, waits for other streams, and segments.
//
// On one thread, and under the device's lock, the allocator traces an allocation or a free and then reports
// it. So those entries wait in the thread for cuda_blocks.cpp, which sends one event with one stack.
#pragma once

#include <cstdint>

#include "probe/runtime/imports/loaded_module.hpp"

namespace memtally::probe::torch {

/// Arranges for the trace to be followed once the allocator starts. `module` is libc10_cuda. It does nothing
/// if the library has no symbol table, or one that is not as expected.
void follow_trace(const imports::LoadedModule& module);

struct TraceEntry {
  enum class Action : int32_t {
    alloc,
    free_requested,
    free_completed,
    segment_alloc,
    segment_free,
    segment_map,
    segment_unmap,
    snapshot,
    out_of_memory,
    none = -1,
  };
  Action action = Action::none;
  int8_t device = 0;
  uint64_t address = 0;  ///< When memory has run out, the device's free bytes.
  void* context[2] = {};
  uint64_t stream = 0;
  uint64_t bytes = 0;
};

/// The calling thread's last allocation, free or failure, once.
TraceEntry take_trace_entry();

}  // namespace memtally::probe::torch
