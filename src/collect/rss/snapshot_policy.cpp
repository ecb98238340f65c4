#include "collect/rss/snapshot_policy.hpp"

#include <cerrno>

namespace memtally::collect {

const capture::PeakRssSnapshot* RssSnapshotPolicy::consider(
    Trigger trigger, const ProcFiles& files, const MemoryStatus& status, uint64_t now_ns,
    absl::FunctionRef<void(const Residency&)> on_read) {
  if (!rule_.wants_snapshot(trigger, {now_ns, status.rss_bytes, known_.stats.live_bytes()})) return nullptr;
  std::optional<capture::PeakRssSnapshot> taken;
  budgets_.largest_snapshots.spend(budgets_.snapshots.spend_on([&] {
    errno = 0;
    const std::optional<Residency> residency = Residency::read(files);
    was_refused_ |= !residency && errno == EACCES;
    // Trying again at this height would only be refused again.
    if (was_refused_) rule_.on_snapshot(status.rss_bytes);
    if (!residency) return;
    const uint64_t resident_bytes = residency->resident_bytes(0, UINT64_MAX);
    // The ring was drained just after the status was read. If the collector has lost the processor since, and
    // the program has grown much, the new pages would have no owner. The next poll tries again.
    constexpr uint64_t kMinUnseenBytes = 8 << 20;
    if (trigger == Trigger::poll && resident_bytes > status.rss_bytes * 5 / 4 + kMinUnseenBytes) return;
    rule_.on_snapshot(resident_bytes);
    on_read(*residency);
    taken = attribute_rss(*residency, known_);
  }));
  if (!taken) return nullptr;

  capture::RssSnapshot& snapshot = taken->snapshot;
  snapshot.time_ns = now_ns;
  snapshot.swap_bytes = status.swap_bytes;
  snapshots_.add(snapshot);
  if (best_ && (snapshot.total() < best_->snapshot.total() || rule_.is_teardown(snapshot, best_->snapshot)))
    return nullptr;
  return &best_.emplace(std::move(*taken));
}

void RssSnapshotPolicy::publish(wire::RingHeader& header) const {
  // A needless store would take the cache line away from the program.
  const auto update = [](auto& word, auto value) {
    if (word.load() != value) word.store(value);
  };
  update(header.snapshot_threshold_bytes, rule_.threshold_bytes());
  update(header.is_snapshot_due, uint32_t{rule_.is_due()});
}

void RssSnapshotPolicy::fill(capture::Process& process) const {
  process.peak_snapshot = best_;
  std::vector<capture::RssSnapshot>& all = process.snapshots = snapshots_.points();
  if (best_) {
    // The downsampler may have dropped it in favour of a higher one from a teardown.
    const auto at =
        std::ranges::lower_bound(all, best_->snapshot.time_ns, {}, &capture::RssSnapshot::time_ns);
    if (at == all.end() || at->time_ns != best_->snapshot.time_ns) all.insert(at, best_->snapshot);
  }
  if (was_refused_) {
    process.warnings.emplace_back(
        "Its memory map could not be read, as it changed its user or made itself non-dumpable: the RSS "
        "breakdown is missing or early.");
  }
}

}  // namespace memtally::collect
