#include "library/operations/operation_stats.hpp"

#include <algorithm>

namespace memtally::library {

OperationStats::Row* OperationStats::look_up(std::string_view name, std::string_view category) {
  auto row = rows_by_text_.find(std::pair(name, category));
  if (row == rows_by_text_.end()) {
    Row& fresh = rows_.emplace_back(Row{std::string(name), std::string(category), rows_.size()});
    row = rows_by_text_.try_emplace({fresh.name, fresh.category}, &fresh).first;
  }
  return row->second;
}

uint64_t& OperationStats::new_or_late_pair(const Row& follower) {
  if (follower.index >= kEarlyRows) return late_pairs_[{previous_, &follower}];
  previous_->followers.resize(follower.index + 1);
  return previous_->followers.back();
}

void OperationStats::add_phase(std::string_view name, uint64_t duration_ns) {
  auto phase = phases_.find(name);
  if (phase == phases_.end()) phase = phases_.emplace(name, Durations()).first;
  phase->second.add(duration_ns);
}

void OperationStats::clear() {
  forget_previous();
  recent_ = {};
  late_pairs_.clear();
  rows_by_text_.clear();
  rows_.clear();
  phases_.clear();
}

void OperationSums::add(const OperationStats& stats) {
  using Row = OperationStats::Row;
  const auto add_pair = [&](const Row& previous, const Row& current, uint64_t count) {
    if (count == 0) return;
    name_pairs_[{previous.name, current.name}] += count;
    category_pairs_[{previous.category, current.category}] += count;
  };
  for (const Row& row : stats.rows_) {
    for (size_t i = 0; i < row.followers.size(); ++i) add_pair(row, stats.rows_[i], row.followers[i]);
    all_.add(row.all);
    by_name_[{row.name, ""}].add(row.all);
    by_category_[{"", row.category}].add(row.all);
    long_calls_[{row.name, row.category}].add(row.long_calls);
  }
  for (const auto& [name, durations] : stats.phases_) {
    all_phases_.add(durations);
    phases_[{name, ""}].add(durations);
  }
  for (const auto& [rows, count] : stats.late_pairs_) add_pair(*rows.first, *rows.second, count);
}

OperationFigures OperationSums::figures() const {
  return {.total_calls = all_.count(),
          .total_ns = all_.total_ns(),
          .by_name = table_of(by_name_, all_),
          .by_category = table_of(by_category_, all_),
          .long_calls = table_of(long_calls_, all_),
          .phases = table_of(phases_, all_phases_),
          .name_pairs = table_of(name_pairs_),
          .category_pairs = table_of(category_pairs_)};
}

std::vector<OperationTimes> OperationSums::table_of(const Times& times, const Durations& whole) {
  const auto ratio = [](uint64_t a, uint64_t b) {
    return b ? static_cast<double>(a) / static_cast<double>(b) : 0;
  };
  std::vector<OperationTimes> table;
  for (const auto& [texts, calls] : times) {
    if (calls.count() == 0) continue;
    table.push_back({.name = texts.first,
                     .category = texts.second,
                     .count = calls.count(),
                     .total_ns = calls.total_ns(),
                     .min_ns = calls.min_ns(),
                     .max_ns = calls.max_ns(),
                     .mean_ns = ratio(calls.total_ns(), calls.count()),
                     .median_ns = calls.median_ns(),
                     .percent_of_calls = 100 * ratio(calls.count(), whole.count()),
                     .percent_of_time = 100 * ratio(calls.total_ns(), whole.total_ns())});
  }
  std::stable_sort(table.begin(), table.end(), [](auto& a, auto& b) { return a.total_ns > b.total_ns; });
  return table;
}

std::vector<OperationPair> OperationSums::table_of(const Pairs& pairs) {
  std::vector<OperationPair> table;
  table.reserve(pairs.size());
  for (const auto& [texts, count] : pairs) table.push_back({texts.first, texts.second, count});
  std::stable_sort(table.begin(), table.end(), [](auto& a, auto& b) { return a.count > b.count; });
  return table;
}

}  // namespace memtally::library
