// Finds the job's processes from outside, whether or not they load the probe.
//
// The supervisor adopts the job's orphans. So a new process belongs to the job exactly if its parent does, or
// is the supervisor. /proc is listed for new ones, since many kernels have no /proc/PID/task/TID/children.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "collect/loop/time_budget.hpp"

namespace memtally::collect {

class ProcessFinder {
 public:
  struct Found {
    pid_t pid;
    pid_t parent_pid;
  };

  /// Make it before the program runs: all other processes that exist by then are strangers.
  ProcessFinder(pid_t supervisor, pid_t program);

  /// Appends the job's processes that it has not reported before, parents first. Where listing /proc is slow,
  /// it skips some calls, unless `is_needed`.
  void find_new(std::vector<Found>& found, bool is_needed);

  /// Whether it was there at the last listing, and is no part of the job.
  bool is_stranger(pid_t pid) const;

 private:
  /// False if a process could not be classified, as it or its parent ended meanwhile.
  bool scan(std::vector<Found>& found);

  static constexpr pid_t kStranger = 0;

  /// From each number in /proc to that process's pid, or to kStranger.
  absl::flat_hash_map<pid_t, pid_t> known_;
  std::string newest_pid_;
  int scans_due_ = 0;
  TimeBudget budget_{20 * kMillisecond, 0.01};
};

}  // namespace memtally::collect
