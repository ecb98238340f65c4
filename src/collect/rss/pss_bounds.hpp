// Brackets the memory of a whole job, with shared pages counted once, from each process's cheap counters.
//
// The exact figure is the sum of the processes' PSS, which costs a walk of every page table. Between two such
// measurements, the counters leave only some things in doubt:
//
//     The counters show           The job has gained       Because
//     more anonymous pages        exactly that             no other process can have a new one
//     more pages of files or shm  between nothing and that another process may map them already
//     page faults, but no growth  up to a page for each    a write copies a page that a fork shared
//     fewer pages, or an exit     it lost up to that       another process may still map them
//
// Taking the least of each gives a lower bound, and the most an upper bound. The truth can only drift upwards
// from the lower bound. So the next measurement, by how far it lies above that, also bounds all the time
// before it. If eight workers each map the same 1 GiB of shm, the bounds rise by 0 and 8 GiB. A measurement
// then finds 1 GiB more than the lower bound, so the job never held more than that either.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <sys/types.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "collect/process/proc_files.hpp"

namespace memtally::collect {

class PssBounds {
 public:
  struct Member {
    uint64_t key = 0;  ///< Stands for one process image.
    pid_t pid = 0;
    pid_t parent_pid = 0;
    bool is_forked = false;  ///< It may have begun with another's anonymous pages.
    MemoryStatus status;
  };

  /// `members` are all of the job's processes that have memory.
  void update(std::span<const Member> members);
  /// Call it straight after an update, with a figure for each of its members.
  /// Returns what the job surely held, though it may have been growing during the measurement.
  uint64_t measure(std::span<const Member> members, std::span<const SharedMemory> measured);

  /// As of the last update.
  uint64_t lower_bytes() const { return lower_bytes_; }
  uint64_t upper_bytes() const { return upper_bytes_; }
  /// The job has never held more than this.
  uint64_t peak_bound_bytes() const { return std::max(settled_bound_bytes_, open_bound_bytes_); }
  /// The part of that which no later measurement can lower.
  uint64_t settled_bound_bytes() const { return settled_bound_bytes_; }
  /// Since the last measurement. The next will then say little about the time before it.
  bool has_lost_member() const { return has_lost_member_; }

 private:
  struct Tracked {
    pid_t pid = 0;
    MemoryStatus status;
    uint64_t own_bytes = 0;  ///< The most that it can hold outside `common_bytes_`.
  };

  void start_from(uint64_t pss_bytes, uint64_t own_bytes);

  absl::flat_hash_map<uint64_t, Tracked> tracked_;
  uint64_t common_bytes_ = 0;  ///< What was shared at the last measurement, or has been by a fork since.
  uint64_t lower_bytes_ = 0;
  uint64_t upper_bytes_ = 0;
  uint64_t settled_bound_bytes_ = 0;

  // Since the last measurement.
  int64_t counted_bytes_ = 0;  ///< The lower bound by the table alone, which exits can take below zero.
  int64_t max_counted_bytes_ = 0;
  uint64_t open_bound_bytes_ = 0;
  bool has_lost_member_ = false;
};

}  // namespace memtally::collect
