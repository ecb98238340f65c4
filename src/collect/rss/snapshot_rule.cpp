#include "collect/rss/snapshot_rule.hpp"

#include "wire/ring.hpp"

namespace memtally::collect {
namespace {

/// The margin while the budget lasts. The best snapshot should be within 3% of the peak, and RSS may rise as
/// much again before the probe waits. Test: APeakIsCaughtCloselyWithFewSnapshots.
constexpr double kMinMargin = 0.015;
/// The margin for a process that is still growing. Most such snapshots are soon outdated, but a process that
/// is killed has no other. Test: AProcessThatIsKilledAsItGrowsHasARecentSnapshot.
constexpr double kGrowingMargin = 0.2;
/// RSS has stopped growing once it has not risen for this fraction of the process's age, and the timeline
/// gets a snapshot that often. So their number grows only with the logarithm of the run's length. Test:
/// TheTimelineGetsFewerSnapshotsAsTheRunGoesOn.
constexpr uint64_t kIntervalsPerAge = 16;
/// Most processes of a build or a script end sooner, and need only their snapshot at exit. Test:
/// AShortProcessGetsOneSnapshot.
constexpr uint64_t kMinIntervalNs = 10 * kMillisecond;
/// The snapshot of a process this small costs less than starting it did, so it is taken at exit whatever the
/// budget. Test: OnlySmallProcessesAndTheLargestGetASnapshotAtExitWithoutBudget.
constexpr uint64_t kSmallProcessBytes = 32 << 20;

bool exceeds(uint64_t bytes, uint64_t other, double margin) {
  return bytes > other + std::max(wire::kMinRssChangeBytes,
                                  static_cast<uint64_t>(margin * static_cast<double>(other)));
}

bool differs(uint64_t a, uint64_t b) { return exceeds(std::max(a, b), std::min(a, b), kMinMargin); }

}  // namespace

uint64_t poll_interval_ns(uint64_t age_ns, size_t processes) {
  // A short run still needs a timeline, and a long one must not miss a process or a spike. A poll costs about
  // 25 µs a process, and may take 5% of a processor. Test: PollsAreFrequentButCheap.
  constexpr uint64_t kPollsPerAge = 100, kMinNs = 2 * kMillisecond, kMaxNs = 10 * kMillisecond;
  constexpr uint64_t kNsPerProcess = kMillisecond / 2;
  return std::max(std::clamp(age_ns / kPollsPerAge, kMinNs, kMaxNs), processes * kNsPerProcess);
}

double SnapshotRule::margin(Trigger trigger) const {
  double scarcity = budgets_.snapshots.scarcity();
  // Any release may be the one that ends the job's peak. So the largest process only doubles its margin, for
  // as long as its own budget lasts.
  if (trigger != Trigger::poll && now_.rss_bytes >= budgets_.largest_snapshot_bytes)
    scarcity = std::min(scarcity, 2 * budgets_.largest_snapshots.scarcity());
  return std::min(1.0, kMinMargin * scarcity);
}

bool SnapshotRule::is_wanted_at_poll() const {
  const uint64_t age_ns = now_.time_ns - std::min(now_.time_ns, start_ns_);
  if (age_ns < kMinIntervalNs) return false;
  const uint64_t interval_ns = std::max(kMinIntervalNs, age_ns / kIntervalsPerAge);

  // The heap empties before RSS falls. Test: AHeapThatEmptiesUnannouncedGetsASnapshot.
  const bool is_emptying =
      exceeds(now_.rss_bytes + max_live_bytes_ - now_.live_bytes, now_.rss_bytes, kMinMargin);
  const bool is_growing = now_.time_ns - last_rise_ns_ <= interval_ns && !is_emptying;
  if (exceeds(now_.rss_bytes, highest_bytes_,
              std::max(margin(Trigger::poll), is_growing ? kGrowingMargin : 0)))
    return true;

  const bool has_changed = differs(now_.rss_bytes, last_snapshot_.rss_bytes) ||
                           differs(now_.live_bytes, last_snapshot_.live_bytes);
  return has_changed && now_.time_ns - last_snapshot_.time_ns > interval_ns && budgets_.snapshots.level() > 0;
}

bool SnapshotRule::wants_snapshot(Trigger trigger, const Reading& reading) {
  rise_bytes_ = reading.rss_bytes - std::min(reading.rss_bytes, now_.rss_bytes);
  if (rise_bytes_ > 0) last_rise_ns_ = reading.time_ns;
  max_live_bytes_ =
      std::max(rise_bytes_ > wire::kMinRssChangeBytes ? 0 : max_live_bytes_, reading.live_bytes);
  now_ = reading;

  bool is_wanted = false;
  if (trigger == Trigger::poll) {
    is_wanted = is_wanted_at_poll();
  } else if (trigger == Trigger::release) {
    // About what it takes to wake the collector, read the status and wake the program.
    constexpr uint64_t kWaitNs = 60'000;
    is_wanted = exceeds(now_.rss_bytes, highest_bytes_, margin(trigger));
    if (!is_wanted) budgets_.waits.spend(kWaitNs);
  } else {
    // This comes only once, so any rise is enough.
    is_wanted = now_.rss_bytes > highest_bytes_ &&
                (budgets_.snapshots.level() > 0 || now_.rss_bytes < kSmallProcessBytes ||
                 now_.rss_bytes > budgets_.largest_snapshot_bytes);
  }
  if (is_wanted) last_snapshot_ = now_;
  return is_wanted;
}

void SnapshotRule::on_snapshot(uint64_t resident_bytes) {
  highest_bytes_ = std::max(highest_bytes_, std::min(resident_bytes, now_.rss_bytes));
  budgets_.largest_snapshot_bytes = std::max(budgets_.largest_snapshot_bytes, highest_bytes_);
}

bool SnapshotRule::is_teardown(const capture::RssSnapshot& snapshot, const capture::RssSnapshot& best) const {
  // It is if the memory in use has fallen by more than RSS has risen, and `best` may have missed the true
  // peak by that rise.
  const auto used_bytes = [](const auto& each) { return each.total() - each[capture::RssPart::heap_free]; };
  return used_bytes(snapshot) + (snapshot.total() - best.total()) < used_bytes(best) &&
         !exceeds(snapshot.total(), best.total(), margin(Trigger::release) + kMinMargin);
}

bool SnapshotRule::is_due() const {
  // If RSS goes on rising as it did, it may pass the margin and begin to fall before the next poll.
  const uint64_t expected_bytes = now_.rss_bytes + (budgets_.waits.level() > 0 ? rise_bytes_ : 0);
  return exceeds(expected_bytes, highest_bytes_, margin(Trigger::release));
}

uint64_t SnapshotRule::threshold_bytes() const {
  if (is_due()) return wire::kMinRssChangeBytes;
  // A whole peak can come and go between two polls, so a large release is worth a wait in any case.
  const double bytes =
      std::max<double>(wire::kMinRssChangeBytes, kMinMargin * static_cast<double>(highest_bytes_));
  return static_cast<uint64_t>(bytes * budgets_.waits.scarcity());
}

}  // namespace memtally::collect
