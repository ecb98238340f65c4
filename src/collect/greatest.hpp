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
    if (items_.size() < kMost) {
      items_.push_back(item);
      if (items_.size() == kMost) std::ranges::make_heap(items_, std::greater(), kMeasure);
      return;
    }
    ++dropped_;
    if (item.*kMeasure <= items_.front().*kMeasure) return;
    std::ranges::pop_heap(items_, std::greater(), kMeasure);
    items_.back() = item;
    std::ranges::push_heap(items_, std::greater(), kMeasure);
  }

  /// In no order.
  const std::vector<Item>& items() const { return items_; }
  uint64_t dropped() const { return dropped_; }

 private:
  std::vector<Item> items_;  ///< Once it is full, a heap with the least on top.
  uint64_t dropped_ = 0;
};

}  // namespace memtally::collect
