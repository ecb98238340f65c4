// The rule by which heap blocks are sampled: the probe follows it, and the collector inverts it.
//
// Each thread's allocations are laid end to end, each with one extra byte so that an empty block has a chance
// too, and points fall on that line as a Poisson process, `interval` bytes apart on average. A block with a
// point in it is recorded. With an interval of 512 KiB, a block of 63 bytes has a chance of 1 in 8192.5, and
// stands for as many.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace memtally::wire {

/// glibc may give such a block a mapping of its own, which has no owner unless the block is recorded.
constexpr uint64_t kLargeBlockBytes = 64 << 10;

/// The mean distance between samples of Python's small objects. It gives a leak of 25 MiB an error of 5%.
constexpr uint64_t kObjectSampleBytes = 64 << 10;
/// The same where a process records a block of its own code, whose budget may be tiny: 5% for 800 KiB.
constexpr uint64_t kFineObjectSampleBytes = 2 << 10;

constexpr uint64_t always_recorded_from(uint64_t interval) { return std::min(interval, kLargeBlockBytes); }
constexpr bool is_always_recorded(uint64_t bytes, uint64_t interval) {
  return bytes >= always_recorded_from(interval);
}

/// How many blocks a recorded one stands for.
inline double sample_weight(uint64_t bytes, uint64_t interval) {
  if (is_always_recorded(bytes, interval)) return 1;
  return -1 / std::expm1(-static_cast<double>(bytes + 1) / static_cast<double>(interval));
}

}  // namespace memtally::wire
