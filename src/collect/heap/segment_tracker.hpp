// The segments of shared memory that one process answers for: files in /dev/shm, memfds and System V
// segments.
//
// A segment counts for a process while that has it mapped. For the process that made it, it counts until it
// is gone, since it takes memory even while nobody has it mapped. No call says when that is, so the tracker
// looks.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <deque>
#include <optional>
#include <string>

#include "collect/heap/gauges.hpp"
#include "collect/heap/mapping_tracker.hpp"
#include "collect/loop/time_budget.hpp"
#include "collect/process/proc_files.hpp"

namespace memtally::collect {

class SegmentTracker {
 public:
  /// What the processes of a run share.
  struct Made {
    absl::flat_hash_set<uint64_t> keys;  ///< Of the segments that have a maker among them.
    uint64_t start_unix_ns = clock_ns(CLOCK_REALTIME_COARSE);
  };

  SegmentTracker(MappingTracker& mappings, Gauges& gauges, Made& made)
      : mappings_(mappings), gauges_(gauges), made_(made) {}

  void on(const wire::SegmentOpened& event, base::StackId stack);
  /// Looks at the segments that are new or have just been unmapped, and at a few of the others.
  void review(const ProcFiles& files, uint64_t now_ns);
  /// Takes over the segments that a process which has ended made.
  void adopt(SegmentTracker& ended);

 private:
  struct Segment {
    base::StackId stack{};
    std::string path;  ///< Empty for System V.
    int descriptor = -1;
    bool is_made_here = false;
    uint64_t bytes = 0;
  };

  void add(uint64_t key, const Segment& segment);
  /// The memory that it takes, or nothing if it cannot be reached by its name or its descriptor.
  std::optional<uint64_t> size_of(uint64_t key, const Segment& segment, const ProcFiles& files);
  void read_system_v(uint64_t now_ns);
  /// False if it is gone.
  bool look_at(uint64_t key, const ProcFiles& files);

  MappingTracker& mappings_;
  Gauges& gauges_;
  Made& made_;
  absl::flat_hash_map<uint64_t, Segment> segments_;
  std::vector<uint64_t> new_;
  std::deque<uint64_t> in_turn_;
  uint64_t next_review_ns_ = 0;
  absl::flat_hash_map<int, uint64_t> system_v_bytes_;  ///< By id: what has been touched.
  std::optional<uint64_t> next_system_v_ns_;           ///< Set once there is such a segment.
};

}  // namespace memtally::collect
