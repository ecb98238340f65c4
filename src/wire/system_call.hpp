// System calls that go straight to the kernel.
//
// libc's wrappers change errno, some are cancellation points, and the program or another preloaded library
// may have replaced them with code that allocates or takes a lock.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace memtally::wire {

/// Returns what the kernel does: a failure is its error number, negated.
template <class... Arguments>
[[gnu::always_inline]] inline long system_call(long number, Arguments... arguments) {
  const std::array<long, 6> words{(long)arguments...};
#if defined(__x86_64__)
  register long fourth asm("r10") = words[3];
  register long fifth asm("r8") = words[4];
  register long sixth asm("r9") = words[5];
  asm volatile("syscall"
               : "+a"(number)
               : "D"(words[0]), "S"(words[1]), "d"(words[2]), "r"(fourth), "r"(fifth), "r"(sixth)
               : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = words[0];
  register long x1 asm("x1") = words[1];
  register long x2 asm("x2") = words[2];
  register long x3 asm("x3") = words[3];
  register long x4 asm("x4") = words[4];
  register long x5 asm("x5") = words[5];
  asm volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
#else
  const int saved_errno = errno;
  long result = syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  if (result == -1) result = -errno;
  errno = saved_errno;
  return result;
#endif
}

}  // namespace memtally::wire
