// A limit on the time that some expensive work may take: an initial sum, plus a share of the time that
// passes.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <ctime>

#include "memtally/clock.hpp"

namespace memtally::collect {

constexpr uint64_t kMillisecond = 1'000'000;

/// 0 if the clock cannot be read.
inline uint64_t clock_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1000 * kMillisecond + time.tv_nsec;
}

class TimeBudget {
 public:
  TimeBudget(uint64_t initial_ns, double share)
      : initial_ns_(static_cast<double>(initial_ns)), share_(share) {}

  /// What is left, as a multiple of the initial sum. Negative when overdrawn.
  double level() const {
    const double earned = share_ * static_cast<double>(monotonic_ns() - start_ns_);
    return 1 + (earned - static_cast<double>(spent_ns_)) / initial_ns_;
  }
  /// How many times more it should take to justify the work. It is 1 while the budget lasts, and doubles for
  /// each third of the initial sum that is overdrawn. The limit only keeps products from overflowing.
  double scarcity() const { return std::exp2(std::clamp(-3 * level(), 0.0, 18.0)); }
  uint64_t spent_ns() const { return spent_ns_; }

  void spend(uint64_t ns) { spent_ns_ += ns; }
  /// Does the work, and returns what it cost. That is processor time, because on a busy machine the time that
  /// other programs took is no reason to do less.
  uint64_t spend_on(auto work) {
    const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    work();
    const uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start;
    spend(cost_ns);
    return cost_ns;
  }

 private:
  double initial_ns_;
  double share_;
  uint64_t start_ns_ = monotonic_ns();
  uint64_t spent_ns_ = 0;
};

}  // namespace memtally::collect
