// Keeps the greatest few of any number of items, and counts the rest.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace memtally::base {

/// Items are compared by their member `kMeasure`.
template <class Item, auto kMeasure, size_t kMax>
class TopK {
 public:
  void offer(const Item& item) {
    ++offered_;
    if (has_culled_ && item.*kMeasure <= items_[kMax - 1].*kMeasure) return;
    items_.push_back(item);
    if (items_.size() < 2 * kMax) return;
    cull(items_);
    has_culled_ = true;
  }

  /// In no order.
  std::vector<Item> items() const {
    std::vector<Item> items = items_;
    if (items.size() > kMax) cull(items);
    return items;
  }
  uint64_t dropped() const { return offered_ - std::min<uint64_t>(offered_, kMax); }

 private:
  /// Leaves the least of those that stay in the last place.
  static void cull(std::vector<Item>& items) {
    std::ranges::nth_element(items, items.begin() + (kMax - 1), std::greater(), kMeasure);
    items.resize(kMax);
  }

  std::vector<Item> items_;  ///< Culled in batches, since a heap would miss the cache at every step.
  uint64_t offered_ = 0;
  bool has_culled_ = false;
};

}  // namespace memtally::base
