// Asks the kernel whether memory can be read, which never raises a signal.
#pragma once

#include <cstdint>

namespace memtally::unwind {

/// No processor has smaller pages.
constexpr uintptr_t kSmallestPage = 4096;

/// Costs a system call for each page from `begin` up to `end`, and is false for more than 16 MiB. Keeps
/// errno.
bool is_readable(uintptr_t begin, uintptr_t end);

}  // namespace memtally::unwind
