// Which buffers to evict. A candidate is unlocked and holds device memory; ties go to the oldest.
#pragma once

#include <vector>

#include "library/pool/managed_buffer.hpp"

namespace memtally::pool {

/// The candidate whose largest block is the smallest that covers the request, or null.
ManagedBuffer* victim_by_size(ManagedBuffers& buffers, uint64_t requested_bytes);

/// Every candidate, first victim first.
std::vector<ManagedBuffer*> victims_by_policy(ManagedBuffers& buffers, EvictionPolicy policy,
                                              uint64_t requested_bytes);

}  // namespace memtally::pool
