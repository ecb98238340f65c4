// Measures how long the program has waited, so that every wait can have a deadline.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <ctime>

#include "wire/system_call.hpp"

namespace memtally::wire {

/// Not by libc's clock_gettime, which libraries such as faketime replace.
inline uint64_t kernel_monotonic_ns() {
  timespec time{};
  system_call(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

/// Zeroed memory is a valid WaitClock. Threads and processes may share it, and a wait that a signal handler
/// abandons still counts.
class WaitClock {
 public:
  /// A waiter ticks at least this often.
  static constexpr uint64_t kMaxNapNs = 50'000'000;

  /// Returns for how long `progress` has had this value. The time between two ticks counts for two naps (0.1
  /// s) at most. A longer gap means that nobody was waiting, or that the whole job was stopped.
  uint64_t tick(uint64_t progress) {
    const uint64_t now_ns = kernel_monotonic_ns();
    uint64_t last_ns = last_tick_ns_.load();
    if (now_ns > last_ns && last_tick_ns_.compare_exchange_strong(last_ns, now_ns) && last_ns != 0)
      waited_ns_.fetch_add(std::min(now_ns - last_ns, 2 * kMaxNapNs));
    if (progress_.load() != progress) {
      waited_ns_.store(0);
      progress_.store(progress);
    }
    return waited_ns_.load();
  }

 private:
  std::atomic<uint64_t> progress_{};
  std::atomic<uint64_t> last_tick_ns_{};
  std::atomic<uint64_t> waited_ns_{};
};

}  // namespace memtally::wire
