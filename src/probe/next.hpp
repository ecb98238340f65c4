// The functions that the hooks forward to: the next definition of each, whoever provides it.
#pragma once

#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "unwind/module.hpp"

// Every hook that has a namesake in libc, listed once.
#define MEMTALLY_HEAP_FUNCTIONS(X) \
  X(malloc) X(free) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)
#define MEMTALLY_MAP_FUNCTIONS(X) X(mmap) X(munmap) X(mremap) X(mprotect) X(madvise)
// clang-format off
#define MEMTALLY_OTHER_FUNCTIONS(X) \
  X(strdup) X(strndup) X(realpath) X(execve) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp) X(wait4) \
  X(waitid) X(pthread_create) X(_exit)
// clang-format on

namespace memtally::probe {

struct NextFunctions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name that is declared
#define MEMTALLY_MEMBER(name) decltype(&::name) name;
  MEMTALLY_HEAP_FUNCTIONS(MEMTALLY_MEMBER)
  MEMTALLY_MAP_FUNCTIONS(MEMTALLY_MEMBER)
  MEMTALLY_OTHER_FUNCTIONS(MEMTALLY_MEMBER)
#undef MEMTALLY_MEMBER

  unwind::Module probe;
  unwind::Module libc;
  /// The library with the next malloc; empty if that is libc. What it calls from there is part of serving a
  /// hooked call, which only the outermost hook records.
  unwind::Module allocator;
  std::atomic<bool> is_resolved;

  bool is_from_allocator(auto* function) const {
    return allocator.contains(reinterpret_cast<uintptr_t>(function));
  }
};

/// For the fast paths, which no thread reaches before it has been through `next`.
extern constinit NextFunctions resolved_next [[gnu::visibility("hidden")]];

void resolve_next();

/// Hooks are called before any constructor, so the first use looks the functions up.
inline const NextFunctions& next() {
  if (!resolved_next.is_resolved.load(std::memory_order_acquire)) [[unlikely]]
    resolve_next();
  return resolved_next;
}

}  // namespace memtally::probe
