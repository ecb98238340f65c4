// Tells whether a process has been put under a seccomp filter, by no system call but those that the loader
// has just made: openat, read and close. A filter might punish any other with death.
#pragma once

#include <fcntl.h>

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "wire/system_call.hpp"

namespace memtally::wire {

/// The calling process's seccomp mode plus its number of filters, which Linux gives from 5.9 on. It is 0 for
/// none, and can only rise.
inline uint64_t seccomp_level() {
  constexpr std::string_view kLabel = "\nSeccomp";
  const long file = system_call(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  uint64_t level = 0;
  uint64_t number = 0;
  size_t matched = 0;
  std::array<char, 1024> text{};
  for (long count = 0; (count = system_call(SYS_read, file, text.data(), text.size())) > 0;) {
    for (const char c : std::span(text).first(count)) {
      if (c == '\n') {
        level += number;
        number = 0;
        matched = 1;
      } else if (matched < kLabel.size()) {
        matched = c == kLabel[matched] ? matched + 1 : 0;
      } else if (c >= '0' && c <= '9') {
        number = 10 * number + (c - '0');
      }
    }
  }
  system_call(SYS_close, file);
  return level;
}

}  // namespace memtally::wire
