#include "collect/rss/job_peak.hpp"

#include <cmath>
#include <optional>

namespace memtally::collect {

void JobPeak::raise_to(uint64_t bytes, uint64_t now_ns) {
  if (bytes <= bytes_) return;
  bytes_ = bytes;
  time_ns_ = now_ns;
}

/// Whether a measurement could raise the peak, or lower its bound, by enough: 2% while the budget is whole,
/// 8% when it is spent, and four times as much again for each time that it is overdrawn.
bool JobPeak::is_in_doubt() const {
  constexpr double kMinDoubtBytes = 2 << 20;
  const double enough = std::max(kMinDoubtBytes, 0.02 * static_cast<double>(bytes_)) *
                        std::pow(4, std::max(0.0, 1 - budget_.level()));
  const auto exceeds = [&](uint64_t high, uint64_t low) {
    return static_cast<double>(high) > static_cast<double>(low) + enough;
  };
  return exceeds(bounds_.upper_bytes(), bytes_) ||
         exceeds(bounds_.peak_bound_bytes(), std::max(bytes_, bounds_.settled_bound_bytes()));
}

void JobPeak::on_poll(uint64_t now_ns) {
  bounds_.update(job_.members());
  raise_to(bounds_.lower_bytes(), now_ns);
  const uint64_t upper_bytes = bounds_.upper_bytes();
  if (upper_bytes > risen_bytes_ + risen_bytes_ / 500) risen_ns_ = now_ns;
  if (risen_ns_ == now_ns || upper_bytes < risen_bytes_) risen_bytes_ = upper_bytes;

  // A measurement on the way up is soon outdated, so it may use only the top quarter of the budget.
  constexpr uint64_t kPauseNs = 20 * kMillisecond;
  const bool has_paused = now_ns - risen_ns_ >= kPauseNs;
  const bool is_spare = budget_.level() > 0.75 && now_ns - measured_ns_ > kPauseNs + 10 * last_cost_ns_;
  const bool is_overdue = bounds_.has_lost_member() && now_ns - measured_ns_ > kPauseNs;
  if ((has_paused || is_spare || is_overdue) && is_in_doubt()) measure(now_ns);
}

void JobPeak::before_fall(uint64_t now_ns) {
  // The others' figures are old, and they may have shrunk since, so this is no new peak yet.
  bounds_.update(job_.members());
  if (is_in_doubt()) measure(now_ns);
}

void JobPeak::measure(uint64_t now_ns) {
  last_cost_ns_ = budget_.spend_on([&] {
    const bool is_steady = job_.refresh();
    const std::vector<PssBounds::Member> members = job_.members();
    bounds_.update(members);
    raise_to(bounds_.lower_bytes(), now_ns);
    if (!is_steady || !is_in_doubt()) return;

    std::vector<SharedMemory> measured;
    for (const PssBounds::Member& member : members) {
      const std::optional<SharedMemory> memory = ProcFiles(member.pid).shared_memory();
      if (!memory) return;
      measured.push_back(*memory);
    }
    // Had one ended or been forked meanwhile, the shares would not add up.
    if (job_.refresh() && job_.members().size() == members.size() && !job_.has_newcomer())
      raise_to(bounds_.measure(members, measured), now_ns);
  });
  measured_ns_ = risen_ns_ = now_ns;
}

}  // namespace memtally::collect
