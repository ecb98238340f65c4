// What memtally uses of glibc that its oldest supported version, 2.28, lacks. Where something is missing, the
// build includes this file ahead of every source.
#pragma once

#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 30)

inline pid_t gettid() { return static_cast<pid_t>(syscall(SYS_gettid)); }

/// Unlike glibc's, this waits for longer or shorter if the time of day is set meanwhile.
inline int pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock, const timespec* deadline) {
  constexpr long long kSecond = 1'000'000'000;
  timespec now{};
  timespec day{};
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &day);
  const long long ns =
      (day.tv_sec + deadline->tv_sec - now.tv_sec) * kSecond + day.tv_nsec + deadline->tv_nsec - now.tv_nsec;
  const timespec end{ns / kSecond, ns % kSecond};
  return pthread_mutex_timedlock(mutex, &end);
}

#endif

#if !__GLIBC_PREREQ(2, 32)

inline const char* sigabbrev_np(int number) {
  static_assert(SIGBUS == 7 && SIGCHLD == 17 && SIGSYS == 31, "this processor numbers its signals otherwise");
  static constexpr const char* kNames[] = {
      nullptr, "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1",
      "SEGV",  "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN",
      "TTOU",  "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};
  return number > 0 && number <= SIGSYS ? kNames[number] : nullptr;
}

#endif
