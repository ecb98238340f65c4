#include "collect/rss/pss_bounds.hpp"

#include <absl/container/flat_hash_set.h>

#include <utility>

namespace memtally::collect {
namespace {

uint64_t excess(uint64_t bytes, uint64_t over) { return bytes - std::min(bytes, over); }
int64_t with_sign(uint64_t bytes) { return static_cast<int64_t>(bytes); }
uint64_t mapped_bytes(const MemoryStatus& status) { return excess(status.rss_bytes, status.anonymous_bytes); }

/// The least that the job has gained by a process's change.
int64_t least_change(const MemoryStatus& before, const MemoryStatus& now) {
  return with_sign(now.anonymous_bytes) - with_sign(before.anonymous_bytes) -
         with_sign(excess(mapped_bytes(before), mapped_bytes(now)));
}

/// Images that began by exec share no anonymous pages with each other.
uint64_t evident_bytes(std::span<const PssBounds::Member> members) {
  uint64_t anonymous = 0;
  uint64_t mapped = 0;
  uint64_t largest = 0;
  for (const PssBounds::Member& member : members) {
    anonymous += member.is_forked ? 0 : member.status.anonymous_bytes;
    mapped = std::max(mapped, mapped_bytes(member.status));
    largest = std::max(largest, member.status.rss_bytes);
  }
  return std::max(anonymous + mapped, largest);
}

}  // namespace

void PssBounds::update(std::span<const Member> members) {
  absl::flat_hash_set<pid_t> forkers;
  absl::flat_hash_map<pid_t, uint64_t> anonymous_by_pid;
  for (const Member& member : members) {
    anonymous_by_pid[member.pid] = member.status.anonymous_bytes;
    if (member.is_forked && !tracked_.contains(member.key)) forkers.insert(member.parent_pid);
  }

  // "High" figures hold at every moment since the last update, and the others hold now.
  uint64_t rss = 0, high_rss = 0, own = 0, high_own = 0, high_rise = 0;
  uint64_t kept_common = 0;
  int64_t change = 0;
  absl::flat_hash_map<uint64_t, Tracked> earlier = std::exchange(tracked_, {});
  tracked_.reserve(members.size());
  for (const Member& member : members) {
    const MemoryStatus& now = member.status;
    Tracked tracked{member.pid};
    if (auto known = earlier.extract(member.key)) {
      tracked = known.mapped();
    } else if (const auto parent = anonymous_by_pid.find(member.parent_pid); member.is_forked) {
      // What it has from its parent is counted already, unless the parent has gone.
      const bool has_parent = parent != anonymous_by_pid.end();
      tracked.status.rss_bytes = tracked.status.anonymous_bytes = now.anonymous_bytes;
      tracked.own_bytes = excess(now.anonymous_bytes, has_parent ? parent->second : 0);
    }
    const MemoryStatus before = std::exchange(tracked.status, now);

    // A kernel that counts no faults, as gVisor, leaves all of the process in doubt.
    const uint64_t faulted =
        now.faults != 0 ? excess(now.faults, before.faults) * page_bytes() : now.rss_bytes;
    const uint64_t grown =
        excess(now.anonymous_bytes, before.anonymous_bytes) + excess(mapped_bytes(now), mapped_bytes(before));
    const uint64_t high = std::max({now.rss_bytes, before.rss_bytes,
                                    now.peak_rss_bytes > before.peak_rss_bytes
                                        ? now.peak_rss_bytes
                                        : std::min(now.peak_rss_bytes, before.rss_bytes + faulted)});
    uint64_t gained = std::max(grown, faulted);
    uint64_t spike = excess(high - before.rss_bytes, gained);
    if (forkers.contains(member.pid)) {
      // Its pages now last as long as any of the family does.
      common_bytes_ += std::min(high, std::exchange(tracked.own_bytes, 0) + grown);
      gained -= grown;
    }
    high_own += std::min(high, tracked.own_bytes + gained + spike);
    tracked.own_bytes = std::min(now.rss_bytes, tracked.own_bytes + gained);
    own += tracked.own_bytes;
    kept_common = std::max(kept_common, now.rss_bytes - tracked.own_bytes);
    rss += now.rss_bytes;
    high_rss += high;
    high_rise += excess(high - before.rss_bytes, excess(mapped_bytes(now), mapped_bytes(before)));
    change += least_change(before, now);
    tracked_[member.key] = tracked;
  }
  for (const auto& [key, ended] : earlier) {
    has_lost_member_ = true;
    high_own += ended.own_bytes;
    high_rss += ended.status.rss_bytes;
    // Of the common pages, it cannot have freed those that another process is known to map still.
    change -=
        with_sign(std::min(ended.status.rss_bytes, ended.own_bytes + excess(common_bytes_, kept_common)));
  }

  max_counted_bytes_ = std::max(max_counted_bytes_, counted_bytes_ + with_sign(high_rise));
  counted_bytes_ += change;
  open_bound_bytes_ = std::max(open_bound_bytes_, std::min(high_rss, common_bytes_ + high_own));
  upper_bytes_ = std::min(rss, common_bytes_ + own);
  lower_bytes_ = std::min<uint64_t>(
      upper_bytes_, std::max(with_sign(lower_bytes_) + change, with_sign(evident_bytes(members))));
  // A process that is alone needs no measuring.
  if (members.size() == 1) {
    tracked_.begin()->second.own_bytes = rss;
    start_from(rss, rss);
  }
}

uint64_t PssBounds::measure(std::span<const Member> members, std::span<const SharedMemory> measured) {
  uint64_t pss = 0, own = 0, grown = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    Tracked& tracked = tracked_[members[i].key];
    MemoryStatus now = tracked.status;
    now.rss_bytes = measured[i].rss_bytes;
    now.anonymous_bytes = measured[i].anonymous_bytes;
    grown += excess(now.rss_bytes, tracked.status.rss_bytes);
    counted_bytes_ += least_change(tracked.status, now);
    tracked.status = now;
    tracked.own_bytes = measured[i].private_bytes;
    pss += measured[i].pss_bytes;
    own += measured[i].private_bytes;
  }
  start_from(pss, own);
  return excess(pss, grown);
}

void PssBounds::start_from(uint64_t pss_bytes, uint64_t own_bytes) {
  const int64_t drift = std::max<int64_t>(0, with_sign(pss_bytes) - counted_bytes_);
  settled_bound_bytes_ =
      std::max(settled_bound_bytes_, std::min<uint64_t>(open_bound_bytes_, max_counted_bytes_ + drift));
  has_lost_member_ = false;
  common_bytes_ = excess(pss_bytes, own_bytes);
  lower_bytes_ = upper_bytes_ = open_bound_bytes_ = pss_bytes;
  counted_bytes_ = max_counted_bytes_ = with_sign(pss_bytes);
}

}  // namespace memtally::collect
