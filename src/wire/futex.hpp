// Waiting on a word of shared memory. Neither call is a cancellation point, and both keep errno.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <ctime>

namespace memtally::wire {

/// Sleeps while `word` is `expected`. True if the whole time passed.
inline bool futex_wait(std::atomic<uint32_t>& word, uint32_t expected, uint64_t timeout_ns) {
  const timespec timeout{static_cast<time_t>(timeout_ns / 1'000'000'000),
                         static_cast<long>(timeout_ns % 1'000'000'000)};
  const int saved_errno = errno;
  const bool failed = syscall(SYS_futex, &word, FUTEX_WAIT, expected, &timeout) != 0;
  const bool timed_out = failed && errno != EAGAIN && errno != EINTR;
  errno = saved_errno;
  return timed_out;
}

inline void futex_wake_all(std::atomic<uint32_t>& word) {
  const int saved_errno = errno;
  syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX);
  errno = saved_errno;
}

}  // namespace memtally::wire
