// A set of ids that only grows. Consecutive ids take the room of one.
#pragma once

#include <cstdint>
#include <iterator>
#include <map>

namespace memtally::library {

class IdSet {
 public:
  bool contains(uint64_t id) const {
    const auto next = runs_.upper_bound(id);
    return next != runs_.begin() && id <= std::prev(next)->second;
  }

  /// `id` must be new.
  void insert(uint64_t id) {
    const auto next = runs_.upper_bound(id);
    const bool extends = next != runs_.begin() && std::prev(next)->second == id - 1;
    uint64_t& last = extends ? std::prev(next)->second : runs_[id];
    last = id;
    if (next == runs_.end() || next->first != id + 1) return;
    last = next->second;
    runs_.erase(next);
  }

 private:
  std::map<uint64_t, uint64_t> runs_;  ///< First to last, inclusive.
};

}  // namespace memtally::library
