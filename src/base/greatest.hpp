// Keeps the greatest few of any number of items, and counts the rest.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace memtally::collect {

/// Items are compared by their member `kMeasure`.
template <class Item, auto kMeasure, size_t kMost>
class Greatest {
 public:
  void offer(const Item& item) {
    ++offered_;
    if (has_culled_ && item.*kMeasure <= items_[kMost - 1].*kMeasure) return;
    items_.push_back(item);
    if (items_.size() < 2 * kMost) return;
    cull(items_);
    has_culled_ = true;
  }

  /// In no order.
  std::vector<Item> items() const {
    std::vector<Item> items = items_;
    if (items.size() > kMost) cull(items);
    return items;
  }
  uint64_t dropped() const { return offered_ - std::min<uint64_t>(offered_, kMost); }

 private:
  /// Leaves the least of those that stay in the last place.
  static void cull(std::vector<Item>& items) {
    std::ranges::nth_element(items, items.begin() + (kMost - 1), std::greater(), kMeasure);
    items.resize(kMost);
  }

  std::vector<Item> items_;  ///< Culled in batches, since a heap would miss the cache at every step.
  uint64_t offered_ = 0;
  bool has_culled_ = false;
};

}  // namespace memtally::collect
