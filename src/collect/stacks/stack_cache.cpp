#include "collect/stacks/stack_cache.hpp"

#include <algorithm>

namespace memtally::collect {

void StackCache::add(const Entry& entry) {
  const Entry old = std::exchange(current_[slot_of(entry.hash)], entry);
  if (old.hash == entry.hash || old.hash == wire::kNoStack) return;
  displaced_.push_front(old);
  if (displaced_.size() > kMaxDisplaced) displaced_.pop_back();

  // One hash in 32 goes through a table that behaves like the largest cache. If a third of them are found
  // there, a larger cache would save that many events.
  constexpr size_t kSampling = 32, kWindow = 256;
  const size_t slot = wire::stack_cache_slot(entry.hash);
  if (slot % kSampling != 0 || current_.size() == wire::kStackCacheSlots) return;
  sampled_.resize(wire::kStackCacheSlots / kSampling);
  recent_repeats_ += std::exchange(sampled_[slot / kSampling], entry.hash) == entry.hash;
  if (++recent_ < kWindow) return;
  if (recent_repeats_ > kWindow / 3) grow();
  recent_ = recent_repeats_ = 0;
}

void StackCache::grow() {
  mask_ = std::min(4 * current_.size(), wire::kStackCacheSlots) - 1;
  for (const Entry& entry : std::exchange(current_, std::vector<Entry>(mask_ + 1))) {
    if (entry.hash != wire::kNoStack) current_[slot_of(entry.hash)] = entry;
  }
}

const Row* StackCache::find_displaced(wire::StackHash hash) {
  const auto found =
      hash == wire::kNoStack ? displaced_.end() : std::ranges::find(displaced_, hash, &Entry::hash);
  if (found == displaced_.end()) return nullptr;
  // Two threads can store their hashes in another order than their events have, so the probe may go on using
  // it.
  Entry& current = current_[slot_of(hash)];
  std::swap(*found, current);
  return &current.row;
}

}  // namespace memtally::collect
