// Waiting on a word of shared memory. Neither call is a cancellation point, and both keep errno.
#pragma once

#include <linux/futex.h>

#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

#include "wire/system_call.hpp"

namespace memtally::wire {

/// Sleeps while `word` is `expected`. A signal or a wake-up ends that early, so ask a clock how long it took.
inline void futex_wait(std::atomic<uint32_t>& word, uint32_t expected, uint64_t timeout_ns) {
  const timespec timeout{static_cast<time_t>(timeout_ns / 1'000'000'000),
                         static_cast<long>(timeout_ns % 1'000'000'000)};
  system_call(SYS_futex, &word, FUTEX_WAIT, expected, &timeout);
}

inline void futex_wake_all(std::atomic<uint32_t>& word) {
  system_call(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
}

}  // namespace memtally::wire
