// What was never freed, less what is suppressed. The `leaked` metric itself is never reduced.
#pragma once

#include <map>

#include "analysis/job.hpp"
#include "analysis/memory/suppressions.hpp"

namespace memtally::analysis {

/// The names under which the built-in suppressions are totalled.
constexpr std::string_view kRuntimeSuppression = "[C and C++ runtimes]";
constexpr std::string_view kImportSuppression = "[Python's start-up and imports]";
constexpr std::string_view kArenaSuppression = "[allocators' arenas]";
constexpr std::string_view kLibrarySuppression = "[memtally's library]";

struct Leaks {
  std::vector<StackValue> bytes;   ///< Of the stacks that are not suppressed.
  std::vector<StackValue> blocks;  ///< Of the same stacks.
  uint64_t total_bytes = 0;        ///< With `suppressed_bytes`, it makes the heap's `leaked_bytes`.
  uint64_t total_blocks = 0;
  uint64_t suppressed_bytes = 0;
  bool has_estimates = false;                      ///< Some of `total_bytes` is sampled Python objects.
  std::map<std::string, uint64_t> by_suppression;  ///< Bytes, for each pattern that was used.
};

/// The built-in suppressions are about the host's heap alone.
Leaks find_leaks(const Job& job, const Process& process, const Heap& heap, const Suppressions& suppressions);

/// False if it was killed, replaced or is still running: what it holds is then only "live at the end".
inline bool had_time_to_free(const Process& process) {
  return process.ending == capture::Ending::exited || process.ending == capture::Ending::vanished;
}

}  // namespace memtally::analysis
