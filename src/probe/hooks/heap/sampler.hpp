// Decides which heap blocks are recorded, by the rule of wire/sampling.hpp.
#pragma once

#include "probe/runtime/thread_state.hpp"

namespace memtally::probe {

/// The fast path. True for nearly every block while sampling, and for none in exact recording.
[[gnu::always_inline]] inline bool skip_block(size_t bytes) {
  if (bytes >= local.skip_bytes) [[unlikely]]
    return false;
  local.skip_bytes -= bytes + 1;
  return true;
}

/// The slow path, for a block that skip_block did not take. True if it is to be recorded.
bool sample_block(size_t bytes);

/// The whole bytes before the next point of a Poisson process. The process must be being recorded.
size_t draw_distance(uint64_t interval);

}  // namespace memtally::probe
