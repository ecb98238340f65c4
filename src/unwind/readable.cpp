#include "unwind/readable.hpp"

#include <sys/syscall.h>

#include <cerrno>

namespace memtally::unwind {
namespace {

/// The kernel copies the signal set before it rejects this request as invalid. Any other answer, such as a
/// sandbox's refusal, says nothing of the memory.
bool is_word_readable([[maybe_unused]] uintptr_t address) {
#if defined(__x86_64__)
  long result = SYS_rt_sigprocmask;
  register long set_size asm("r10") = 8;
  asm volatile("syscall"
               : "+a"(result)
               : "D"(-1), "S"(address), "d"(0L), "r"(set_size)
               : "rcx", "r11", "memory");
  return result == -EINVAL;
#elif defined(__aarch64__)
  register long number asm("x8") = SYS_rt_sigprocmask;
  register long result asm("x0") = -1;
  register uintptr_t set asm("x1") = address;
  register long old_set asm("x2") = 0;
  register long set_size asm("x3") = 8;
  asm volatile("svc #0" : "+r"(result) : "r"(number), "r"(set), "r"(old_set), "r"(set_size) : "memory");
  return result == -EINVAL;
#else
  return false;
#endif
}

}  // namespace

bool is_readable(uintptr_t begin, uintptr_t end) {
  constexpr uintptr_t kMaxBytes = 16 << 20;
  begin &= -kSmallestPage;
  if (end < begin || end - begin > kMaxBytes) return false;
  for (uintptr_t offset = 0; offset < end - begin; offset += kSmallestPage) {
    // A null set would not be read at all.
    if (!is_word_readable(begin + offset + 8)) return false;
  }
  return true;
}

}  // namespace memtally::unwind
