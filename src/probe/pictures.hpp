// Holds the program back, just before its RSS falls, until the collector has seen who owns it.
//
// The collector says in the ring's header when it wants that, so that in the usual case these only read a
// word.
#pragma once

#include "probe/thread_state.hpp"

namespace memtally::probe {

/// Smaller releases are never worth a wait by themselves.
constexpr size_t kLargeReleaseBytes = 256 << 10;

void wait_for_picture(bool is_last_chance);

inline void before_large_release(size_t bytes) {
  const uint64_t threshold = connection.ring.header().picture_threshold_bytes.load(std::memory_order_relaxed);
  if (threshold != 0 && bytes >= threshold) wait_for_picture(false);
}

/// An allocation takes back one release, not all: taking a structure down may need temporaries.
[[gnu::always_inline]] inline void count_allocation() { local.net_releases -= local.net_releases != 0; }

/// The fast path of before_small_release. False, with nothing counted, if this release needs that.
[[gnu::always_inline]] inline bool count_quiet_release() {
  constexpr uint32_t kLongRun = 256;
  if (local.net_releases + 1 == kLongRun) return false;
  ++local.net_releases;
  return true;
}

/// Many more releases than allocations: a structure is being taken down, and the allocator may trim.
[[gnu::always_inline]] inline void before_small_release() {
  if (count_quiet_release()) [[likely]]
    return;
  local.net_releases = 0;
  if (connection.ring.header().is_picture_due.load(std::memory_order_relaxed)) wait_for_picture(false);
}

/// The same while sampling. One sampled release says little, as a growing program makes many.
inline void before_sampled_release() {
  constexpr uint64_t kLongRunInThresholds = 4;
  const wire::RingHeader& header = connection.ring.header();
  const uint64_t run_bytes = ++local.net_releases * connection.sample_bytes;
  if (run_bytes < kLongRunInThresholds * header.picture_threshold_bytes.load(std::memory_order_relaxed))
    return;
  local.net_releases = 0;
  if (header.is_picture_due.load(std::memory_order_relaxed)) wait_for_picture(false);
}

}  // namespace memtally::probe
