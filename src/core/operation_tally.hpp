// One thread's operations, and how the tallies of several threads become OperationFigures. Not thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "core/durations.hpp"
#include "memtally/operation_profile.hpp"

namespace memtally::core {

class OperationTally {
 public:
  OperationTally() = default;
  OperationTally(const OperationTally&) = delete;
  OperationTally& operator=(const OperationTally&) = delete;

  void add(std::string_view name, std::string_view category, uint64_t duration_ns, bool is_long) {
    Transition& transition = recent_[slot_for(name)];
    if (!transition.to || transition.from != previous_ || transition.to->name != name ||
        transition.to->category != category) [[unlikely]] {
      transition = look_up(name, category);
    }
    previous_ = transition.to;
    ++*transition.count;
    previous_->all.add(duration_ns);
    if (is_long) previous_->long_calls.add(duration_ns);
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
    Durations all;
    Durations long_calls;
  };

  /// Programs repeat their sequences, so the last row and the address of the name usually lead to the next
  /// row and to the pair's count without hashing any text. It is a guess: the text is compared.
  struct Transition {
    const Row* from = nullptr;
    Row* to = nullptr;
    uint64_t* count = nullptr;
  };
  static constexpr int kSlotBits = 9;

  size_t slot_for(std::string_view name) const {
    const uint64_t mixed =
        reinterpret_cast<uintptr_t>(name.data()) + 31 * reinterpret_cast<uintptr_t>(previous_);
    return mixed * 0x9e3779b97f4a7c15 >> (64 - kSlotBits);
  }
  Transition look_up(std::string_view name, std::string_view category);

  Row* previous_ = nullptr;
  std::array<Transition, 1U << kSlotBits> recent_{};
  std::deque<Row> rows_;
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, Row*> rows_by_text_;
  absl::node_hash_map<std::pair<const Row*, const Row*>, uint64_t> pairs_;  ///< A first call comes from null.
  std::map<std::string, Durations, std::less<>> phases_;
};

class OperationSums {
 public:
  void add(const OperationTally& tally);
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

}  // namespace memtally::core
