// How much memory the process holds, and a leak check built on that. See docs/library/snapshots.md.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string>

#include "memtally/error.hpp"

namespace memtally {

/// How each figure changed from one snapshot to another. Negative where it fell.
struct MemoryDifference {
  int64_t rss_bytes = 0;       ///< Of resident memory.
  int64_t vm_bytes = 0;        ///< Of address space.
  int64_t peak_rss_bytes = 0;  ///< Of the high-water mark.

  /// Compares every field.
  bool operator==(const MemoryDifference&) const = default;
};

/// A process's memory at one moment. A plain value, which the operators order by `rss_bytes` alone.
struct MemorySnapshot {
  uint64_t rss_bytes = 0;       ///< Resident now.
  uint64_t vm_bytes = 0;        ///< Address space now.
  uint64_t peak_rss_bytes = 0;  ///< The most that has been resident since the last exec.

  /// Asks the kernel about this process. Throws Error if that fails.
  static MemorySnapshot capture();

  /// Compares `rss_bytes` only.
  std::weak_ordering operator<=>(const MemorySnapshot& other) const { return rss_bytes <=> other.rss_bytes; }
  /// Compares `rss_bytes` only.
  bool operator==(const MemorySnapshot& other) const { return rss_bytes == other.rss_bytes; }
  /// Compares every field.
  bool identical_to(const MemorySnapshot& other) const { return *this - other == MemoryDifference{}; }
  /// The change since `earlier`.
  MemoryDifference operator-(const MemorySnapshot& earlier) const;
};

/// How check_for_leak runs.
struct LeakCheckOptions {
  uint64_t iterations = 100;     ///< Runs between the two snapshots. At least 1.
  uint64_t tolerance_bytes = 0;  ///< How much RSS may grow over all of them.
  uint64_t warm_up = 2;          ///< Runs before the first snapshot, to fill caches.
};

/// What check_for_leak found.
struct LeakCheck {
  LeakCheckOptions options;            ///< What was asked for.
  MemorySnapshot before;               ///< After the warm-up.
  MemorySnapshot after;                ///< After the last run.
  MemoryDifference growth;             ///< `after - before`.
  double rss_bytes_per_iteration = 0;  ///< The growth of RSS for each run.
  double vm_bytes_per_iteration = 0;   ///< The growth of address space for each run.
  bool passed = false;                 ///< RSS grew by no more than the tolerance.

  /// One line for a test's failure message.
  std::string text() const;
};

/// Runs `work` and measures how the process grows. Throws Error, before any run, if `work` is empty or there
/// are no iterations.
[[nodiscard]] LeakCheck check_for_leak(const std::function<void()>& work, const LeakCheckOptions& options);

}  // namespace memtally
