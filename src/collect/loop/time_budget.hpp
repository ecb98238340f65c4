// An allowance of time for work that is dear: a sum to begin with, topped up by a share of the time that
// passes.
#pragma once

#include <cstdint>
#include <ctime>

#include "memtally/clock.hpp"

namespace memtally::collect {

constexpr uint64_t kMillisecond = 1'000'000;

class TimeBudget {
 public:
  TimeBudget(uint64_t initial_ns, double share)
      : initial_ns_(static_cast<double>(initial_ns)), share_(share) {}

  /// What is left, as a multiple of the initial sum. Negative when overdrawn. `more_share` asks what would be
  /// left with that much more of the time.
  double level(double more_share = 0) const {
    const double earned = (share_ + more_share) * static_cast<double>(monotonic_ns() - start_ns_);
    return 1 + (earned - static_cast<double>(spent_ns_)) / initial_ns_;
  }
  uint64_t spent_ns() const { return spent_ns_; }

  void spend(uint64_t ns) { spent_ns_ += ns; }
  /// Charges processor time: on a crowded machine, the time that others took is no reason to do less.
  void spend_on(auto work) {
    const uint64_t start = thread_time_ns();
    work();
    spend(thread_time_ns() - start);
  }

 private:
  static uint64_t thread_time_ns() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000 * kMillisecond + time.tv_nsec;
  }

  double initial_ns_;
  double share_;
  uint64_t start_ns_ = monotonic_ns();
  uint64_t spent_ns_ = 0;
};

}  // namespace memtally::collect
