// Decides when a snapshot of one process's RSS is worth its cost, and keeps the snapshots.
//
// The snapshot that matters is the one nearest the peak. RSS is polled, which is cheap, and a snapshot is
// taken when it stands above the best so far and is about to fall. Others are taken as the budget allows:
// while it rises, in case the process is killed, and now and then for the timeline. As the budget runs low,
// RSS must rise further.
#pragma once

#include <absl/functional/function_ref.h>

#include "collect/loop/time_budget.hpp"
#include "collect/rss/attribute_rss.hpp"

namespace memtally::collect {

/// Shared by all processes of a run. Together these stay under 5% of its time, or half a second if that is
/// more, apart from what the largest process and the job's peak may overdraw.
struct SnapshotBudgets {
  TimeBudget snapshots{200 * kMillisecond, 0.02};
  TimeBudget waits{20 * kMillisecond, 0.002};  ///< For holding the program back when no snapshot came of it.
  TimeBudget job_pss{250 * kMillisecond, 0.01};
  uint64_t largest_snapshot_bytes = 0;
};

/// RSS lingers after a program has taken its data down, and may even creep higher. That explains no peak.
/// `snapshot` is the higher of the two. If it is late for lack of budget, it explains less even
/// than one that fell well short of the peak.
bool is_teardown(const capture::RssSnapshot& snapshot, const capture::RssSnapshot& best, bool is_late);

class RssSnapshotPolicy {
 public:
  enum class Trigger { poll, release, last_chance };

  RssSnapshotPolicy(SnapshotBudgets& budgets, const KnownMemory& known, uint64_t start_ns)
      : budgets_(budgets), known_(known), start_ns_(start_ns) {}

  /// Returns the snapshot, if it has taken one that is the best so far. Before a release, it calls `let_go`
  /// as soon as it has read the page tables: the rest needs only the books, which stand still.
  const capture::PeakRssSnapshot* consider(Trigger trigger, const ProcFiles& files,
                                           const MemoryStatus& status, uint64_t now_ns,
                                           absl::FunctionRef<void()> let_go);

  /// Tells the probe what to wait for.
  void publish(wire::RingHeader& header) const;

  void fill(capture::Process& process) const;

 private:
  static constexpr size_t kMaxSnapshots = 128;

  bool is_wanted(Trigger trigger, uint64_t now_ns) const;
  bool stands_above_best(double rise, uint64_t more_bytes = 0) const;
  double needed_rise() const;
  double needed_rise_before_release() const;
  bool take(const ProcFiles& files, const MemoryStatus& status, uint64_t now_ns,
            absl::FunctionRef<void()> on_read);
  void keep(const capture::RssSnapshot& snapshot);

  SnapshotBudgets& budgets_;
  KnownMemory known_;
  uint64_t start_ns_;

  uint64_t rss_bytes_ = 0;
  uint64_t last_rise_ns_ = 0;
  uint64_t last_step_bytes_ = 0;  ///< By how much RSS rose between the last two looks.
  uint64_t most_live_bytes_ = 0;  ///< Since RSS last rose visibly.
  uint64_t best_rss_bytes_ = 0;   ///< As polled for the best snapshot.
  uint64_t last_snapshot_ns_ = 0;
  uint64_t last_rss_bytes_ = 0;
  uint64_t last_live_bytes_ = 0;
  bool was_refused_ = false;
  std::optional<capture::PeakRssSnapshot> best_;
  std::vector<capture::RssSnapshot> snapshots_;
};

}  // namespace memtally::collect
