// One thread's operations, and how those of several threads become OperationFigures. Not thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "library/operations/durations.hpp"
#include "memtally/operation_profile.hpp"

namespace memtally::library {

class OperationStats {
 public:
  OperationStats() = default;
  OperationStats(const OperationStats&) = delete;
  OperationStats& operator=(const OperationStats&) = delete;

  [[gnu::always_inline]] void add(std::string_view name, std::string_view category, uint64_t duration_ns,
                                  bool is_long) {
    Row*& row = recent_[slot_for(name, category)];
    if (!row || row->name != name || row->category != category) [[unlikely]]
      row = look_up(name, category);
    if (previous_)
      ++(row->index < previous_->followers.size() ? previous_->followers[row->index]
                                                  : new_or_late_pair(*row));
    previous_ = row;
    row->all.add(duration_ns);
    if (is_long) row->long_calls.add(duration_ns);
  }

  void add_phase(std::string_view name, uint64_t duration_ns);

  /// The next operation makes no pair.
  void forget_previous() { previous_ = nullptr; }
  void clear();

 private:
  friend class OperationSums;

  struct Row {
    std::string name;
    std::string category;
    size_t index = 0;
    std::vector<uint64_t> followers;  ///< How often each of the first kEarlyRows came next.
    Durations all;
    Durations long_calls;
  };

  /// Pairs that end in a later row are counted in a map, or endless names would take quadratic room.
  static constexpr size_t kEarlyRows = 256;
  static constexpr int kSlotBits = 11;

  /// Texts mostly keep their addresses, so those find a row without hashing any text. It is only a guess.
  static size_t slot_for(std::string_view name, std::string_view category) {
    const auto number = [](std::string_view text) { return reinterpret_cast<uintptr_t>(text.data()); };
    return (number(name) + 3 * number(category)) * 0x9e3779b97f4a7c15 >> (64 - kSlotBits);
  }
  Row* look_up(std::string_view name, std::string_view category);
  uint64_t& new_or_late_pair(const Row& follower);

  Row* previous_ = nullptr;
  std::array<Row*, 1U << kSlotBits> recent_{};
  std::deque<Row> rows_;
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, Row*> rows_by_text_;
  absl::flat_hash_map<std::pair<const Row*, const Row*>, uint64_t> late_pairs_;
  std::map<std::string, Durations, std::less<>> phases_;
};

class OperationSums {
 public:
  void add(const OperationStats& stats);
  OperationFigures figures() const;

 private:
  using Texts = std::pair<std::string, std::string>;
  using Times = std::map<Texts, Durations>;  ///< By name and category.
  using Pairs = std::map<Texts, uint64_t>;

  static std::vector<OperationTimes> table_of(const Times& times, const Durations& whole);
  static std::vector<OperationPair> table_of(const Pairs& pairs);

  Durations all_;
  Durations all_phases_;
  Times by_name_, by_category_, long_calls_, phases_;
  Pairs name_pairs_, category_pairs_;
};

}  // namespace memtally::library
