// Takes the snapshots of one process's RSS that its SnapshotRule asks for, and keeps them.
#pragma once

#include <absl/functional/function_ref.h>

#include "base/downsampler.hpp"
#include "collect/rss/attribute_rss.hpp"
#include "collect/rss/snapshot_rule.hpp"

namespace memtally::collect {

class RssSnapshotPolicy {
 public:
  using Trigger = SnapshotRule::Trigger;

  RssSnapshotPolicy(SnapshotBudgets& budgets, const KnownMemory& known, uint64_t start_ns)
      : budgets_(budgets), known_(known), rule_(budgets, start_ns) {}

  /// Returns the snapshot, if it has taken one that is the best so far. It calls `on_read` as soon
  /// as it has read the page tables, since the rest of the work does not need the program to wait.
  const capture::PeakRssSnapshot* consider(Trigger trigger, const ProcFiles& files,
                                           const MemoryStatus& status, uint64_t now_ns,
                                           absl::FunctionRef<void(const Residency&)> on_read);

  /// Tells the probe what to wait for.
  void publish(wire::RingHeader& header) const;

  void fill(capture::Process& process) const;

 private:
  /// Enough for a chart. One of them is kept for the best snapshot.
  static constexpr size_t kMaxSnapshots = 128;

  static void keep_higher(capture::RssSnapshot& kept, const capture::RssSnapshot& later) {
    if (later.total() > kept.total()) kept = later;
  }

  SnapshotBudgets& budgets_;
  KnownMemory known_;
  SnapshotRule rule_;
  bool was_refused_ = false;
  std::optional<capture::PeakRssSnapshot> best_;
  base::Downsampler<capture::RssSnapshot, &capture::RssSnapshot::time_ns, keep_higher> snapshots_{
      kMaxSnapshots - 1, 1};
};

}  // namespace memtally::collect
