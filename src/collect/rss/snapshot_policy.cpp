#include "collect/rss/snapshot_policy.hpp"

#include <cerrno>
#include <cmath>

namespace memtally::collect {
namespace {

// Below this, a change of RSS is not worth a snapshot.
constexpr uint64_t kMinChangeBytes = 512 << 10;

bool differs_visibly(uint64_t a, uint64_t b) {
  return std::max(a, b) - std::min(a, b) > std::max(kMinChangeBytes, b / 50);
}

/// 1.5% while more than half of the budget is left, 12% when it is spent, and steeply more after that.
double rise_at(double level) { return 0.015 * std::exp2(6 * std::clamp(0.5 - level, 0.0, 1.0)); }

}  // namespace

bool is_teardown(const capture::RssSnapshot& snapshot, const capture::RssSnapshot& best, bool is_late) {
  using capture::RssPart;
  const uint64_t rise = snapshot.total() - best.total();
  // Tied to the rise, or else each snapshot of a slow teardown would replace the one before.
  const uint64_t tolerated = std::clamp(best.total() / 10, 5 * rise / 2, 10 * rise);
  return rise < best.total() / (is_late ? 5 : 25) &&
         snapshot[RssPart::heap_free] > best[RssPart::heap_free] + tolerated;
}

double RssSnapshotPolicy::needed_rise() const { return rise_at(budgets_.snapshots.level()); }

double RssSnapshotPolicy::needed_rise_before_release() const {
  if (rss_bytes_ < budgets_.largest_snapshot_bytes) return needed_rise();
  // Any release may be the one that ends the job's peak, so the largest process may overdraw.
  constexpr double kOverdraft = 2, kOverdraftShare = 0.02, kRiseWhenOverdrawn = 0.03;
  return std::min(needed_rise(), std::max(kRiseWhenOverdrawn,
                                          rise_at(budgets_.snapshots.level(kOverdraftShare) + kOverdraft)));
}

bool RssSnapshotPolicy::stands_above_best(double rise, uint64_t more_bytes) const {
  return rss_bytes_ + more_bytes >
         best_rss_bytes_ +
             std::max(kMinChangeBytes, static_cast<uint64_t>(rise * static_cast<double>(best_rss_bytes_)));
}

bool RssSnapshotPolicy::is_wanted(Trigger trigger, uint64_t now_ns) const {
  const double level = budgets_.snapshots.level();
  if (trigger == Trigger::release) return stands_above_best(needed_rise_before_release());
  if (trigger == Trigger::last_chance) {
    // The snapshot of a small process costs little beside starting it.
    constexpr uint64_t kSmallBytes = 32 << 20;
    const bool is_affordable =
        level > 0 || rss_bytes_ < kSmallBytes || rss_bytes_ > budgets_.largest_snapshot_bytes;
    return is_affordable && stands_above_best(0.005);
  }

  const uint64_t age_ns = now_ns - std::min(now_ns, start_ns_);
  if (age_ns < 10 * kMillisecond) return false;
  if (stands_above_best(std::max(0.2, 4 * needed_rise()))) return true;
  const bool has_paused = now_ns - last_rise_ns_ > std::max(20 * kMillisecond, age_ns / 20);
  const bool is_emptying = known_.stats.live_bytes() + rss_bytes_ / 32 < most_live_bytes_;
  if ((has_paused || is_emptying) && stands_above_best(needed_rise())) return true;
  const bool has_changed = differs_visibly(rss_bytes_, last_rss_bytes_) ||
                           differs_visibly(known_.stats.live_bytes(), last_live_bytes_);
  return has_changed && level > 0.7 && now_ns - last_snapshot_ns_ > std::max(25 * kMillisecond, age_ns / 16);
}

const capture::PeakRssSnapshot* RssSnapshotPolicy::consider(Trigger trigger, const ProcFiles& files,
                                                            const MemoryStatus& status, uint64_t now_ns,
                                                            absl::FunctionRef<void()> let_go) {
  if (status.rss_bytes > rss_bytes_) last_rise_ns_ = now_ns;
  last_step_bytes_ = status.rss_bytes - std::min(status.rss_bytes, rss_bytes_);
  rss_bytes_ = status.rss_bytes;
  most_live_bytes_ = last_step_bytes_ > kMinChangeBytes
                         ? known_.stats.live_bytes()
                         : std::max(most_live_bytes_, known_.stats.live_bytes());
  if (!is_wanted(trigger, now_ns)) {
    // About what it takes to wake the collector, read the status and wake the program.
    if (trigger == Trigger::release) budgets_.waits.spend(60'000);
    return nullptr;
  }
  bool is_best = false;
  const auto on_read = [&] {
    if (trigger == Trigger::release) let_go();
  };
  budgets_.snapshots.spend_on([&] { is_best = take(files, status, now_ns, on_read); });
  return is_best ? &*best_ : nullptr;
}

bool RssSnapshotPolicy::take(const ProcFiles& files, const MemoryStatus& status, uint64_t now_ns,
                             absl::FunctionRef<void()> on_read) {
  const bool is_late = needed_rise_before_release() > 0.04;
  last_snapshot_ns_ = now_ns;
  last_rss_bytes_ = rss_bytes_;
  last_live_bytes_ = known_.stats.live_bytes();
  errno = 0;
  const std::optional<Residency> residency = Residency::read(files);
  was_refused_ |= !residency && errno == EACCES;
  if (was_refused_) best_rss_bytes_ = std::max(best_rss_bytes_, rss_bytes_);
  if (!residency) return false;

  const uint64_t found = residency->resident_bytes(0, UINT64_MAX);
  // Unless the program is waiting, it may have given memory back meanwhile. Then the next occasion must try
  // again.
  best_rss_bytes_ = std::max(best_rss_bytes_,
                             differs_visibly(found, rss_bytes_) ? std::min(found, rss_bytes_) : rss_bytes_);
  budgets_.largest_snapshot_bytes = std::max(budgets_.largest_snapshot_bytes, best_rss_bytes_);
  on_read();

  capture::PeakRssSnapshot drawn = attribute_rss(*residency, known_);
  drawn.snapshot.time_ns = now_ns;
  drawn.snapshot.swap_bytes = status.swap_bytes;
  const uint64_t total = drawn.snapshot.total();
  const bool is_best =
      !best_ || (total >= best_->snapshot.total() && !is_teardown(drawn.snapshot, best_->snapshot, is_late));
  const capture::RssSnapshot snapshot = drawn.snapshot;
  if (is_best) best_ = std::move(drawn);
  keep(snapshot);
  return is_best;
}

void RssSnapshotPolicy::keep(const capture::RssSnapshot& snapshot) {
  snapshots_.push_back(snapshot);
  if (snapshots_.size() <= kMaxSnapshots) return;
  // Drop the one whose neighbours are closest in time.
  size_t dropped = 0;
  uint64_t least_gap = UINT64_MAX;
  for (size_t i = 1; i + 1 < snapshots_.size(); ++i) {
    const uint64_t gap = snapshots_[i + 1].time_ns - snapshots_[i - 1].time_ns;
    if (gap >= least_gap || snapshots_[i].time_ns == best_->snapshot.time_ns) continue;
    least_gap = gap;
    dropped = i;
  }
  snapshots_.erase(snapshots_.begin() + static_cast<ptrdiff_t>(dropped));
}

void RssSnapshotPolicy::publish(wire::RingHeader& header) const {
  const bool may_wait = budgets_.waits.level() > 0;
  // While RSS is rising, it may pass the mark and begin to fall before the next poll.
  const bool is_due = stands_above_best(needed_rise_before_release(), may_wait ? 2 * last_step_bytes_ : 0);
  // A spike can come and go between two polls, so a very large release is worth a look in any case.
  const uint64_t very_large = may_wait ? std::max<uint64_t>(4 << 20, best_rss_bytes_ / 32) : 0;
  const uint64_t threshold = is_due ? std::max<uint64_t>(256 << 10, rss_bytes_ / 256) : very_large;
  if (header.snapshot_threshold_bytes.load() != threshold) header.snapshot_threshold_bytes.store(threshold);
  if (header.is_snapshot_due.load() != is_due) header.is_snapshot_due.store(is_due);
}

void RssSnapshotPolicy::fill(capture::Process& process) const {
  process.peak_snapshot = best_;
  process.snapshots = snapshots_;
  if (was_refused_) {
    process.warnings.emplace_back(
        "Its memory map could not be read, as it changed its user or made itself non-dumpable: the RSS "
        "breakdown is missing or early.");
  }
}

}  // namespace memtally::collect
