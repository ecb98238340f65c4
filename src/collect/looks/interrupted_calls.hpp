// Keeps the system calls of a thread from noticing that it was stopped.
//
// The kernel resumes most calls by itself. There are three exceptions:
// - epoll_wait, sigtimedwait, semop and a socket with a timeout would fail with EINTR, so they start again.
// - If that would repeat a timeout of over a second, the thread is left asleep.
// - A large write, or a read that must be complete, would return early. The probe finishes it.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "collect/process/proc_files.hpp"
#include "holders/scene.hpp"

namespace memtally::collect {

/// On other processors, no thread is stopped. AArch64's kernel does not give a tracer the first argument of a
/// call that has failed, so the call could not be started again.
#ifdef __x86_64__
constexpr bool kCanRepairCalls = true;
#else
constexpr bool kCanRepairCalls = false;
#endif

struct BlockedCall {
  long number = -1;  ///< For a thread that is running, or is blocked outside a call.
  std::array<uint64_t, 6> arguments{};
  uint64_t stack_pointer = 0;
  uint64_t instruction_pointer = 0;
};

/// From the text of /proc/PID/task/TID/syscall.
BlockedCall blocked_call(const std::string& text);
bool can_be_resumed(const BlockedCall& call);

/// Whether a call with that result, and that second and third argument, may have transferred less than it
/// would have if its thread had not been stopped.
bool may_be_short(long number, long result, uint64_t second, uint64_t third);

class CallRepairs {
 public:
  CallRepairs(const std::vector<Mapping>& mappings, uint64_t finish_transfer);

  /// For a thread that has just stopped under ptrace. It gives the registers as they were.
  void read_and_repair(holders::Thread& thread) const;
  /// Lets a transfer return early after all, as it must if a signal has come for the thread's handler.
  void leave_transfer_short(pid_t tid) const;

 private:
  uint64_t finish_transfer_;
  /// The code of libc and of the probe. A runtime that makes its own calls, as Go does, expects short counts,
  /// and may have no room on its stack.
  std::vector<Mapping> wrappers_;
};

}  // namespace memtally::collect
