// How the probe is started in a process that is already running: by the process itself, through the Python
// module, or on a thread that `memtally attach` has borrowed.
#pragma once

#include <cstdint>

namespace memtally::wire {

/// What a borrowed thread was doing. It lies on that thread's stack, and the thread resumes from it.
struct BorrowedThread {
  enum class Call : uint64_t {
    none,
    restarts,                  ///< `registers` lead back into a system call, which any handler would end.
    restarts_if_handler_asks,  ///< The same, but a handler with SA_RESTART would not end it.
    may_be_short,  ///< A transfer has returned early, perhaps only because the thread was stopped.
  };
  /// In the order in which they are popped.
  struct Registers {
    uint64_t r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax, flags, rip;
  };

  uint64_t signal_mask;  ///< Its own. While it is borrowed, it blocks signals.
  uint64_t call_number;
  Call call;
  Registers registers;
};

/// The length of x86-64's `syscall` instruction.
constexpr uint64_t kSystemCallBytes = 2;

/// `const char* start(const char* job_directory, BorrowedThread* thread_or_null)`. It returns why the process
/// cannot be recorded, or an empty text.
constexpr const char* kStartSymbol = "memtally_probe_start_v1";

}  // namespace memtally::wire
