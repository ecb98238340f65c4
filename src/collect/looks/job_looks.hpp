// What the looks at a job's processes share: their limits, and the way to ask for one from outside.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <vector>

#include "collect/loop/time_budget.hpp"
#include "wire/job.hpp"

namespace memtally::collect {

struct JobLooks {
  /// Null without --holders.
  wire::JobPage* page = nullptr;
  std::optional<uint64_t> given_max_bytes;

  /// Once the pauses have taken this much, memory must rise by more and more to be worth another.
  TimeBudget pauses{6000 * kMillisecond, 0.05};
  /// Only one process is paused at a time, so that no pause is made longer by another.
  bool is_pausing = false;
  size_t analysers = 0;

  /// Whether a process may start an analyser that neither replaces one of its own nor was asked for.
  bool has_room() const { return analysers < 16; }
  /// Whether a process may keep older analysers beside its newest.
  bool has_spare_room() const { return analysers <= 4; }
  /// The memory that one more analyser may take: half of what is free, on the machine and in the cgroup.
  uint64_t max_bytes() const;
};

/// `directory` is capture::Run::look_directory. Throws std::system_error.
void request_look(const std::filesystem::path& directory, pid_t pid);
/// The pids for which that has been called since the last time.
std::vector<pid_t> take_look_requests(const std::filesystem::path& directory);

}  // namespace memtally::collect
