// Makes the program wait just before its RSS falls, so that the collector can take a snapshot of the peak.
//
// When a thread's releases get well ahead of its allocations, it is tearing a structure down, and the
// allocator may give pages back. An allocation cancels only as much as its own size, since a teardown may
// need temporaries. The collector says in the ring's header how much is worth a wait: see snapshot_rule.hpp.
#pragma once

#include <algorithm>

#include "probe/runtime/thread_state.hpp"

namespace memtally::probe {

void wait_for_snapshot(bool is_last_chance);

/// The program waits here too, while the collector looks for the limit that it has met.
void report_failed_request(size_t bytes, const unwind::Registers& caller);

// The probe knows the sizes of mappings and of watched blocks.

inline void count_sized_allocation(size_t bytes) {
  local.net_released_bytes -= std::min(local.net_released_bytes, bytes);
}

inline void before_sized_release(size_t bytes) {
  const uint64_t threshold =
      connection.ring.header().snapshot_threshold_bytes.load(std::memory_order_relaxed);
  local.net_released_bytes += bytes;
  if (local.net_released_bytes < std::max(threshold, wire::kMinRssChangeBytes)) return;
  local.net_released_bytes = 0;
  wait_for_snapshot(false);
}

// It can only count the other blocks.

[[gnu::always_inline]] inline void count_allocation() { local.net_releases -= local.net_releases != 0; }

/// The fast path of before_small_release. If it returns false, it has counted nothing, and the caller must
/// take the slow path.
[[gnu::always_inline]] inline bool count_quiet_release() {
  // Ordinary work seldom frees this many blocks in a row, and they are a small part of any heap that matters.
  // Test: test_a_peak_of_small_blocks_is_caught_as_they_are_taken_down, in tests/e2e/test_rss.py.
  constexpr uint32_t kMaxNetReleases = 256;
  if (local.net_releases + 1 == kMaxNetReleases) return false;
  ++local.net_releases;
  return true;
}

[[gnu::always_inline]] inline void before_small_release() {
  if (count_quiet_release()) [[likely]]
    return;
  local.net_releases = 0;
  if (connection.ring.header().is_snapshot_due.load(std::memory_order_relaxed)) wait_for_snapshot(false);
}

}  // namespace memtally::probe
