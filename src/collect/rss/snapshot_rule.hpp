// Decides when to read a process's RSS, which is cheap, and when to take a snapshot, which is expensive.
//
// The snapshot that matters is the one nearest the peak. So one is taken when RSS is a margin above the
// highest snapshot so far, and has stopped growing or is about to fall. The margin widens when snapshots have
// used up their share of the run's time, which bounds their cost. Polls take further snapshots for the
// timeline, and in case the process is killed while it grows.
//
// Each constant names a test that fails without it. The tests are in tests/unit/collect/kernel_test.cpp.
#pragma once

#include "capture/model/model.hpp"
#include "collect/loop/time_budget.hpp"

namespace memtally::collect {

/// The processor time that all processes of a run share.
struct SnapshotBudgets {
  /// For snapshots. 2% is hard to notice, and 0.1 s covers a short run of a small program.
  /// Test: TheMarginWidensOnceTheBudgetIsSpent.
  TimeBudget snapshots{100 * kMillisecond, 0.02};
  /// The same time is charged here too, for the largest process, whose peak is the one that users ask about.
  /// Importing PyTorch alone spends the first budget. Test: TheLargestProcessKeepsANarrowMarginForLonger.
  TimeBudget largest_snapshots{500 * kMillisecond, 0.04};
  /// For making the program wait when no snapshot came of it. Test: WaitsInVainBecomeRare.
  TimeBudget waits{2 * kMillisecond, 0.002};
  /// For measuring the PSS of the whole job (job_peak.hpp). One measurement walks every page table of every
  /// process, so a short run needs a larger sum to begin with.
  TimeBudget job_pss{250 * kMillisecond, 0.01};
  /// For what forked children have copied, and for the sizes of processes that pile up.
  TimeBudget children{100 * kMillisecond, 0.005};
  uint64_t largest_snapshot_bytes = 0;
};

/// The time until the next poll of all processes, `age_ns` into the run.
uint64_t poll_interval_ns(uint64_t age_ns, size_t processes);

/// For one process.
class SnapshotRule {
 public:
  /// Why RSS was read: for a poll, or while the program waits before it releases memory, or exits or execs.
  enum class Trigger { poll, release, last_chance };
  struct Reading {
    uint64_t time_ns = 0;
    uint64_t rss_bytes = 0;
    uint64_t live_bytes = 0;  ///< In the host's heap.
  };

  SnapshotRule(SnapshotBudgets& budgets, uint64_t start_ns) : budgets_(budgets), start_ns_(start_ns) {}

  /// Call with every reading. True if a snapshot should be taken now.
  bool wants_snapshot(Trigger trigger, const Reading& reading);
  /// The snapshot found that much resident. Unless the program was waiting, that may be less than was read.
  void on_snapshot(uint64_t resident_bytes);

  /// Whether a snapshot that is higher than `best` was taken after the program had freed its data. RSS
  /// lingers then, and may even creep up, but such a snapshot does not explain the peak.
  bool is_teardown(const capture::RssSnapshot& snapshot, const capture::RssSnapshot& best) const;

  /// What the probe should wait for. wire::RingHeader explains both.
  bool is_due() const;
  uint64_t threshold_bytes() const;

 private:
  double margin(Trigger trigger) const;
  bool is_wanted_at_poll() const;

  SnapshotBudgets& budgets_;
  uint64_t start_ns_;
  Reading now_;
  Reading last_snapshot_;
  uint64_t highest_bytes_ = 0;  ///< The RSS of the highest snapshot.
  uint64_t rise_bytes_ = 0;     ///< By how much RSS rose between the last two readings.
  uint64_t last_rise_ns_ = 0;
  uint64_t max_live_bytes_ = 0;  ///< Since RSS last rose by a noticeable amount.
};

}  // namespace memtally::collect
