// Finds the address ranges that contain an address. Ranges may nest, overlap and repeat.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace memtally::symbols {

template <class Value>
class RangeIndex {
 public:
  struct Range {
    uint64_t begin;
    uint64_t end;
    Value value;
  };

  RangeIndex() = default;
  explicit RangeIndex(std::vector<Range> ranges) : ranges_(std::move(ranges)) {
    // Linkers move the code that they discard to address 0, or to 1 where 0 would end a list.
    std::erase_if(ranges_, [](const Range& range) { return range.begin <= 1 || range.end <= range.begin; });
    std::sort(ranges_.begin(), ranges_.end(),
              [](const Range& a, const Range& b) { return a.begin < b.begin; });
    reach_.reserve(ranges_.size());
    for (const Range& range : ranges_)
      reach_.push_back(std::max(range.end, reach_.empty() ? 0 : reach_.back()));
  }

  /// Calls `visit` with each range that contains `address`, latest start first, until it returns true.
  template <class Visit>
  void search(uint64_t address, Visit visit) const {
    const auto starts_by = [address](const Range& range) { return range.begin <= address; };
    size_t count = std::partition_point(ranges_.begin(), ranges_.end(), starts_by) - ranges_.begin();
    for (; count > 0 && reach_[count - 1] > address; --count)
      if (ranges_[count - 1].end > address && visit(ranges_[count - 1])) return;
  }

  /// The value of the containing range that starts latest, or null.
  const Value* find(uint64_t address) const {
    const Value* found = nullptr;
    search(address, [&found](const Range& range) {
      found = &range.value;
      return true;
    });
    return found;
  }

 private:
  std::vector<Range> ranges_;
  std::vector<uint64_t> reach_;  ///< The highest end among the ranges up to each one.
};

}  // namespace memtally::symbols
