// The functions that the hooks forward to: the next definition of each, whoever provides it.
#pragma once

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>

#include "unwind/module.hpp"

// Every hook that has a namesake in libc, listed once.
#define MEMTALLY_HEAP_FUNCTIONS(X) \
  X(malloc) X(free) X(calloc) X(realloc) X(posix_memalign) X(aligned_alloc) X(memalign) X(valloc) X(pvalloc)
#define MEMTALLY_MAP_FUNCTIONS(X) \
  X(mmap) X(mmap64) X(munmap) X(mremap) X(mprotect) X(madvise) X(memfd_create) X(shmget)
// clang-format off
#define MEMTALLY_OTHER_FUNCTIONS(X) \
  X(strdup) X(strndup) X(realpath) X(execve) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp) X(wait4) \
  X(waitid) X(system) X(popen) X(pthread_create) X(sigaltstack) X(swapcontext) X(_exit) X(mlockall) X(dlmopen) \
  X(prctl) X(syscall)
// clang-format on
#define MEMTALLY_FUNCTIONS(X) MEMTALLY_HEAP_FUNCTIONS(X) MEMTALLY_MAP_FUNCTIONS(X) MEMTALLY_OTHER_FUNCTIONS(X)

// Those of which glibc keeps an older version that behaves differently. Each version has a hook of its own.
#define MEMTALLY_CHANGED_FUNCTIONS(X) X(realpath) X(posix_spawn) X(posix_spawnp)

// Exports memtally_versioned_NAME as the current version of NAME, and memtally_versioned_oldest_NAME as the
// oldest. Other processors came to glibc after these changes.
#ifdef __x86_64__
#define MEMTALLY_VERSIONS(name, current)                          \
  asm(".symver memtally_versioned_" #name ", " #name "@@" current \
      "\n"                                                        \
      ".symver memtally_versioned_oldest_" #name ", " #name "@GLIBC_2.2.5")
#else
#define MEMTALLY_VERSIONS(name, current) asm(".globl " #name "\n.set " #name ", memtally_versioned_" #name)
#endif

namespace memtally::probe {

constexpr const char* kOldestVersion = "GLIBC_2.2.5";

struct NextFunctions {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a name that is declared
#define MEMTALLY_MEMBER(name) decltype(&::name) name;
#define MEMTALLY_OLDEST_MEMBER(name) decltype(&::name) oldest_##name;
  MEMTALLY_FUNCTIONS(MEMTALLY_MEMBER)
  MEMTALLY_CHANGED_FUNCTIONS(MEMTALLY_OLDEST_MEMBER)
#undef MEMTALLY_MEMBER
#undef MEMTALLY_OLDEST_MEMBER
  /// Null unless it comes from the same library as malloc.
  decltype(&::malloc_usable_size) usable_size;

  unwind::Module probe;
  unwind::Module libc;
  /// The library with the next malloc; empty if that is libc. What it calls from there is part of serving a
  /// hooked call, which only the outermost hook records.
  unwind::Module allocator;
  std::atomic<bool> is_resolved;

  /// musl's loader obeys LD_PRELOAD too. There the hooks only forward.
  bool is_glibc() const { return libc.map != nullptr; }

  bool is_from_allocator(auto* function) const {
    return allocator.contains(reinterpret_cast<uintptr_t>(function));
  }
};

/// For the fast paths, which no thread reaches before it has been through `next`.
extern constinit NextFunctions resolved_next [[gnu::visibility("hidden")]];

struct Lookup {
  const char* name;
  const char* version;  ///< Null for the default one.
  void** result;        ///< Stays null if no module has it.
};

/// Finds the next definition of each name. Only for use within resolve_next.
void find_next(std::span<const Lookup> lookups);

/// The module with the next definition of that name, or an empty one. The loader's lock must be held.
unwind::Module next_module_with(const char* name);

void resolve_next();

/// Hooks are called before any constructor, so the first use looks the functions up.
inline const NextFunctions& next() {
  if (!resolved_next.is_resolved.load(std::memory_order_acquire)) [[unlikely]]
    resolve_next();
  return resolved_next;
}

}  // namespace memtally::probe
