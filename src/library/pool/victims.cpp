#include "library/pool/victims.hpp"

#include <algorithm>

#include "library/pool/transfer.hpp"

namespace memtally::pool {
namespace {

bool is_candidate(const ManagedBuffer& buffer) {
  return buffer.on_device && !buffer.is_locked() && bytes_of(buffer.device) > 0;
}

/// The lowest goes first.
uint64_t eviction_rank(const ManagedBuffer& buffer, EvictionPolicy policy, uint64_t requested_bytes) {
  switch (policy) {
    case EvictionPolicy::lru:
      return buffer.last_use;
    case EvictionPolicy::mru:
      return ~buffer.last_use;
    case EvictionPolicy::lfu:
      return buffer.uses;
    case EvictionPolicy::min_evict:
      break;
  }
  // No size reaches 2^63, so every complement comes after every size.
  const uint64_t bytes = bytes_of(buffer.device);
  return bytes >= requested_bytes ? bytes : ~bytes;
}

}  // namespace

ManagedBuffer* victim_by_size(ManagedBuffers& buffers, uint64_t requested_bytes) {
  ManagedBuffer* victim = nullptr;
  uint64_t victim_bytes = UINT64_MAX;
  for (auto& [id, buffer] : buffers) {
    uint64_t largest = 0;
    for (const Part& part : parts_of(buffer.device)) largest = std::max(largest, part.bytes);
    if (is_candidate(buffer) && largest >= requested_bytes && largest < victim_bytes) {
      victim = &buffer;
      victim_bytes = largest;
    }
  }
  return victim;
}

std::vector<ManagedBuffer*> victims_by_policy(ManagedBuffers& buffers, EvictionPolicy policy,
                                              uint64_t requested_bytes) {
  std::vector<ManagedBuffer*> victims;
  for (auto& [id, buffer] : buffers)
    if (is_candidate(buffer)) victims.push_back(&buffer);
  std::stable_sort(victims.begin(), victims.end(), [=](const ManagedBuffer* a, const ManagedBuffer* b) {
    return eviction_rank(*a, policy, requested_bytes) < eviction_rank(*b, policy, requested_bytes);
  });
  return victims;
}

}  // namespace memtally::pool
