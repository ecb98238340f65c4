// Decides when a process is looked at.
//
// Its variables are gone by the time that it frees its memory, so the look must come while the memory rises.
// The highest look is kept, and a new one is worth its pause once the process is a margin higher than that.
#pragma once

#include <algorithm>
#include <cstdint>

#include "collect/loop/time_budget.hpp"

namespace memtally::collect {

class LookRule {
 public:
  void observe(uint64_t now_ns, uint64_t live_bytes) {
    if (std::max(live_bytes, level_bytes_) - std::min(live_bytes, level_bytes_) > kMinLevelBytes / 4) {
      is_rising_ = live_bytes > level_bytes_;
      level_bytes_ = live_bytes;
      level_since_ns_ = now_ns;
    }
    live_bytes_ = live_bytes;
    // A look may be taken on the way up from a dip. The rest of that way is no new dip.
    is_climbing_back_ &= has_fallen(looked_height_, live_bytes);
    if (!is_climbing_back_) low_bytes_ = std::min(low_bytes_, live_bytes);
    is_level_ = now_ns - level_since_ns_ >= kLevelNs;
  }

  /// By which looks are compared. One at a better moment replaces a slightly higher one.
  uint64_t height() const {
    return is_better_moment() ? std::max(live_bytes_, looked_height_ + 1) : live_bytes_;
  }

  /// `scarcity` is that of the job's budget for pauses.
  bool wants_look(uint64_t now_ns, double scarcity) const {
    return now_ns >= next_ns_ && (is_rising_ || is_level_) &&
           (is_higher(is_level_, scarcity) || (scarcity == 1 && is_better_moment()));
  }

  /// A native program's statics are still there at its exit, and what it has lost is plainest then.
  bool wants_last_look(bool is_first_process, double scarcity) const {
    return (is_first_process && looked_height_ == 0 && live_bytes_ != 0) ||
           (scarcity == 1 && is_higher(true, scarcity));
  }

  static bool has_fallen(uint64_t high_bytes, uint64_t live_bytes) {
    return static_cast<double>(live_bytes) < (1 - kRisingMargin) * static_cast<double>(high_bytes);
  }

  void on_look(uint64_t height) {
    if (has_fallen(looked_height_, low_bytes_)) last_low_bytes_ = low_bytes_;
    looked_height_ = std::max(looked_height_, height);
    low_bytes_ = UINT64_MAX;
    was_level_ = is_level_;
    is_climbing_back_ = has_fallen(looked_height_, live_bytes_);
  }
  void on_resumed(uint64_t now_ns, uint64_t pause_ns) {
    next_ns_ = now_ns + std::min(pause_ns, kMaxRestNs);
    level_since_ns_ = std::min(now_ns, level_since_ns_ + pause_ns);
  }

 private:
  /// While it rises, a look will soon be replaced. Once it is level, this may be the last.
  static constexpr double kRisingMargin = 0.05, kLevelMargin = 0.02;
  static constexpr uint64_t kMinRisingBytes = 8 << 20, kMinLevelBytes = 1 << 20;
  static constexpr uint64_t kLevelNs = 100 * kMillisecond;
  /// Between two looks, the program runs for as long as it was paused. A longer rest than this could hide its
  /// peak.
  static constexpr uint64_t kMaxRestNs = 200 * kMillisecond;

  /// Near the height of the last look, two moments are better than that was:
  /// - A process that is busy allocating has memory that no variable holds yet, such as the new table of a
  ///   dict that grows. So it is looked at again once it is level.
  /// - A training loop rises and falls with each step, and its last peak may be too brief to catch. If its
  ///   lows rise, it keeps something, and a later look shows more of that.
  bool is_better_moment() const {
    if (looked_height_ == 0 || live_bytes_ < looked_height_ - looked_height_ / 8) return false;
    const bool has_higher_low =
        has_fallen(looked_height_, low_bytes_) &&
        low_bytes_ >= last_low_bytes_ + std::max(kMinRisingBytes, looked_height_ / 50);
    return (is_level_ && !was_level_) || (has_higher_low && is_rising_);
  }

  bool is_higher(bool may_be_last, double scarcity) const {
    const double margin =
        std::max(static_cast<double>(may_be_last ? kMinLevelBytes : kMinRisingBytes),
                 (may_be_last ? kLevelMargin : kRisingMargin) * static_cast<double>(looked_height_));
    return static_cast<double>(live_bytes_) >= static_cast<double>(looked_height_) + margin * scarcity;
  }

  uint64_t live_bytes_ = 0;
  uint64_t level_bytes_ = 0;
  uint64_t level_since_ns_ = 0;
  bool is_level_ = false;
  bool is_rising_ = false;
  bool is_climbing_back_ = false;
  bool was_level_ = false;  ///< At the last look.
  uint64_t looked_height_ = 0;
  uint64_t low_bytes_ = 0;  ///< Since the last look.
  uint64_t last_low_bytes_ = 0;
  uint64_t next_ns_ = 0;
};

}  // namespace memtally::collect
