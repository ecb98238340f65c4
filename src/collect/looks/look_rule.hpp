// Decides when a process is looked at.
//
// Its variables are gone by the time that it frees its memory, so the look must come while the memory rises.
// The highest look is kept, and a new one is worth its pause once live memory is a margin above that.
#pragma once

#include <algorithm>
#include <cstdint>

#include "collect/loop/time_budget.hpp"

namespace memtally::collect {

class LookRule {
 public:
  /// `scarcity` is that of the job's budget for pauses.
  bool wants_look(uint64_t now_ns, uint64_t live_bytes, double scarcity) {
    if (live_bytes > high_bytes_ + kMinLevelBytes / 4) {
      high_bytes_ = live_bytes;
      last_rise_ns_ = now_ns;
    }
    const bool is_level = now_ns - last_rise_ns_ >= kLevelNs;
    return now_ns >= next_ns_ && exceeds(live_bytes, is_level, scarcity);
  }

  /// A native program's statics are still there at its exit, and what it has lost is plainest then.
  bool wants_last_look(uint64_t live_bytes, bool is_first_process, double scarcity) const {
    return (is_first_process && looked_bytes_ == 0 && live_bytes != 0) ||
           (scarcity == 1 && exceeds(live_bytes, true, scarcity));
  }

  void on_look(uint64_t live_bytes) { looked_bytes_ = std::max(looked_bytes_, live_bytes); }
  void on_resumed(uint64_t now_ns, uint64_t pause_ns) { next_ns_ = now_ns + pause_ns; }

 private:
  /// While it rises, a look will soon be replaced. Once it has stopped, this may be the last.
  static constexpr double kRisingMargin = 0.05, kLevelMargin = 0.02;
  static constexpr uint64_t kMinRisingBytes = 8 << 20, kMinLevelBytes = 1 << 20;
  static constexpr uint64_t kLevelNs = 100 * kMillisecond;

  bool exceeds(uint64_t live_bytes, bool is_level, double scarcity) const {
    const double margin =
        std::max(static_cast<double>(is_level ? kMinLevelBytes : kMinRisingBytes),
                 (is_level ? kLevelMargin : kRisingMargin) * static_cast<double>(looked_bytes_));
    return static_cast<double>(live_bytes) >= static_cast<double>(looked_bytes_) + margin * scarcity;
  }

  uint64_t looked_bytes_ = 0;
  uint64_t high_bytes_ = 0;
  uint64_t last_rise_ns_ = 0;
  uint64_t next_ns_ = 0;  ///< Between two looks, the program runs for at least as long as it was paused.
};

}  // namespace memtally::collect
