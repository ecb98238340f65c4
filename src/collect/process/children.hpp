// What a process's children cost. It counts the live ones that each line has started, so that growth can be
// seen in a job whose processes pile up while none of them grows. And it has their copied pages measured.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>

#include "collect/process/process_image.hpp"

namespace memtally::collect {

class Children {
 public:
  explicit Children(TimeBudget& budget) : budget_(budget) {}

  void on_created(pid_t pid, base::StackId stack) { created_by_[pid] = stack; }
  /// `live` has one image for each of the job's processes, the oldest first.
  void review(std::span<ProcessImage* const> live);
  /// Measures what a forked child has copied, if that may have changed much.
  void consider_copies(ProcessImage& child, const ProcessState& parent, bool is_last_chance);

 private:
  TimeBudget& budget_;
  absl::flat_hash_map<pid_t, base::StackId> created_by_;
  /// By parent and stack: how many there were when one was last measured.
  absl::flat_hash_map<std::pair<pid_t, base::StackId>, size_t> measured_at_;
};

}  // namespace memtally::collect
