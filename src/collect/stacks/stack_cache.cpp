#include "collect/stacks/stack_cache.hpp"

#include <algorithm>
#include <utility>

namespace memtally::collect {

StackCache::StackCache() : current_(static_cast<Entry*>(std::calloc(wire::kStackCacheSlots, sizeof(Entry)))) {
  if (!current_) throw std::bad_alloc();
}

void StackCache::add(wire::StackHash hash, Row row) {
  constexpr size_t kMaxUnindexed = 1 << 20;
  const Entry old = std::exchange(current_[wire::stack_cache_slot(hash)], {hash, row});
  count(old.hash == hash);
  if (old.hash == hash || old.hash == wire::kNoStack) return;
  displaced_.push_back(old);
  index_all_but(kMaxUnindexed);
}

void StackCache::count(bool is_repeat) {
  constexpr size_t kWindow = 8192;
  recent_repeats_ += is_repeat;
  if (++recent_ < kWindow) return;
  if (recent_repeats_ > kWindow / 3) wanted_slots_ = std::min(4 * wanted_slots_, wire::kStackCacheSlots);
  recent_ = recent_repeats_ = 0;
}

const Row* StackCache::find_displaced(wire::StackHash hash) {
  if (hash == wire::kNoStack) return nullptr;
  constexpr size_t kSearched = 256;
  const auto end = displaced_.rbegin() + static_cast<ptrdiff_t>(std::min(kSearched, displaced_.size()));
  const auto recent = std::find_if(displaced_.rbegin(), end, [&](const Entry& e) { return e.hash == hash; });
  if (recent != end) return &recent->row;
  index_all_but(0);
  const auto found = index_.find(hash);
  return found != index_.end() ? &found->second : nullptr;
}

void StackCache::index_all_but(size_t newest) {
  for (; displaced_.size() > newest; displaced_.pop_front())
    index_[displaced_.front().hash] = displaced_.front().row;
}

}  // namespace memtally::collect
