// Holds the program back, just before its RSS falls, until the collector has seen who owns it.
//
// The collector says in the ring's header when it wants that, so that in the usual case these only read a
// word.
#pragma once

#include <algorithm>

#include "probe/runtime/thread_state.hpp"

namespace memtally::probe {

void wait_for_snapshot(bool is_last_chance);

inline uint64_t snapshot_threshold_bytes() {
  return connection.ring.header().snapshot_threshold_bytes.load(std::memory_order_relaxed);
}

inline void wait_if_snapshot_is_due() {
  if (connection.ring.header().is_snapshot_due.load(std::memory_order_relaxed)) wait_for_snapshot(false);
}

inline void before_large_release(size_t bytes) {
  const uint64_t threshold = snapshot_threshold_bytes();
  if (threshold != 0 && bytes >= threshold) wait_for_snapshot(false);
}

// When releases get well ahead of allocations, a structure is being taken down, and the allocator may trim.
// An allocation takes back only its own share, since a teardown may need temporaries. Sizes are known for
// watched blocks alone, so the others go by their number.

[[gnu::always_inline]] inline void count_allocation() { local.net_releases -= local.net_releases != 0; }

/// The fast path of before_small_release. False, with nothing counted, if this release needs that.
[[gnu::always_inline]] inline bool count_quiet_release() {
  constexpr uint32_t kMaxNetReleases = 256;
  if (local.net_releases + 1 == kMaxNetReleases) return false;
  ++local.net_releases;
  return true;
}

[[gnu::always_inline]] inline void before_small_release() {
  if (count_quiet_release()) [[likely]]
    return;
  local.net_releases = 0;
  wait_if_snapshot_is_due();
}

inline void count_watched_allocation(size_t bytes) {
  local.net_released_bytes -= std::min(local.net_released_bytes, bytes);
}

inline void before_watched_release(size_t bytes) {
  constexpr uint64_t kMaxNetThresholds = 4;
  local.net_released_bytes += bytes;
  if (local.net_released_bytes < kMaxNetThresholds * snapshot_threshold_bytes()) return;
  local.net_released_bytes = 0;
  wait_if_snapshot_is_due();
}

}  // namespace memtally::probe
