// Tells whether a stopped thread can load a library without waiting for a lock that it holds itself.
//
// libc's allocator has no symbols for its inner functions, so the rule says what is allowed and not what is
// forbidden. A thread is safe if no frame of it is the loader's or another allocator's, and libc has only
// these:
// - the frames that started the thread,
// - those of a system call that waits, and that neither malloc nor the loader makes, and
// - that of memcpy or one of its kin, where the program has called it.
// That also rules out a signal handler and a callback of libc's, under which anything may lie.
#pragma once

#include <sys/types.h>

#include <memory>
#include <vector>

#include "collect/attach/remote_modules.hpp"
#include "collect/looks/interrupted_calls.hpp"

struct Dwfl;

namespace memtally::collect {

/// Whether it is such a system call.
bool is_safe_wait(const ProcFiles& files, const BlockedCall& call);

/// The roles of a thread's frames, innermost first. `is_whole` says that the walk found the stack's end.
bool is_safe_stack(const std::vector<RemoteModule::Role>& frames, bool is_whole, bool is_in_safe_wait);

class StackJudge {
 public:
  StackJudge(pid_t pid, const ProcFiles& files, const std::vector<RemoteModule>& modules);

  /// The caller must have stopped the thread with ptrace.
  bool is_safe(pid_t tid, bool is_in_safe_wait) const;

 private:
  bool is_in_string_function(uint64_t address) const;

  std::vector<uint64_t> string_functions_;
  std::string root_;
  const std::vector<RemoteModule>& modules_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> unwinder_;
};

}  // namespace memtally::collect
