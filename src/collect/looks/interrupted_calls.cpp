#include "collect/looks/interrupted_calls.hpp"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "collect/rss/address_owners.hpp"

namespace memtally::collect {

BlockedCall blocked_call(const std::string& text) {
  std::istringstream fields(text);
  BlockedCall call;
  if (!(fields >> call.number >> std::hex)) return {};
  for (uint64_t& argument : call.arguments) {
    if (call.number >= 0) fields >> argument;
  }
  fields >> call.stack_pointer >> call.instruction_pointer;
  return call;
}

bool can_be_resumed([[maybe_unused]] const BlockedCall& call) {
#ifdef __x86_64__
  constexpr int kMaxTimeoutMs = 1000;
  // Older headers lack these.
  constexpr long kIoPgetevents = 333, kIoUringEnter = 426, kEpollPwait2 = 441;
  switch (call.number) {
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return static_cast<int>(call.arguments[3]) <= kMaxTimeoutMs;
    case SYS_rt_sigtimedwait:
      return call.arguments[2] == 0;
    case SYS_semtimedop:
    case kEpollPwait2:
      return call.arguments[3] == 0;
    // These would return with fewer events than they were to wait for.
    case SYS_io_getevents:
    case kIoPgetevents:
    case kIoUringEnter:
    case SYS_recvmmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
      return false;
    default:
      return true;
  }
#else
  return false;
#endif
}

bool may_be_short(long number, long result, uint64_t second, uint64_t third) {
  if (result <= 0) return false;
  if (number == SYS_getrandom) return static_cast<uint64_t>(result) < second;
  if (number == SYS_write || number == SYS_sendto || number == SYS_read || number == SYS_recvfrom)
    return static_cast<uint64_t>(result) < third;
  return number == SYS_writev || number == SYS_sendmsg || number == SYS_recvmsg;
}

CallRepairs::CallRepairs(const std::vector<Mapping>& mappings, uint64_t finish_transfer)
    : finish_transfer_(finish_transfer) {
  for (const Mapping& mapping : mappings) {
    const std::string file = std::filesystem::path(mapping.name).filename();
    const bool is_wrapper =
        file.starts_with("libc.so") || file.starts_with("libc-2") || file.starts_with("libpthread");
    if (mapping.is_executable && (is_wrapper || file.starts_with(kProbeFileName)))
      wrappers_.push_back(mapping);
  }
}

void CallRepairs::read_and_repair([[maybe_unused]] holders::Thread& thread) const {
#ifdef __x86_64__
  user_regs_struct r{};
  if (ptrace(PTRACE_GETREGS, thread.tid, nullptr, &r) != 0) return;
  thread.registers = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
                      r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
  thread.thread_pointer = r.fs_base;

  const auto number = static_cast<long>(r.orig_rax), result = static_cast<long>(r.rax);
  const auto holds_call = [&](const Mapping& code) { return r.rip >= code.begin && r.rip < code.end; };
  if (number >= 0 && number != SYS_close && result == -EINTR) {
    // The kernel's ERESTARTNOHAND: the call starts again, unless a signal handler runs, and then it fails as
    // before.
    constexpr long kRestartUnlessHandled = -514;
    r.rax = kRestartUnlessHandled;
    ptrace(PTRACE_SETREGS, thread.tid, nullptr, &r);
  } else if (may_be_short(number, result, r.rsi, r.rdx) && finish_transfer_ != 0 &&
             std::ranges::any_of(wrappers_, holds_call)) {
    r.r11 = r.orig_rax;
    r.rcx = r.rip;
    r.rip = finish_transfer_;
    r.orig_rax = -1;
    ptrace(PTRACE_SETREGS, thread.tid, nullptr, &r);
  }

  // memcpy may have a pointer in one of these, and nowhere else.
  user_fpregs_struct vectors{};
  static_assert(sizeof vectors.xmm_space == sizeof thread.vector_words);
  if (ptrace(PTRACE_GETFPREGS, thread.tid, nullptr, &vectors) == 0)
    std::memcpy(thread.vector_words.data(), vectors.xmm_space, sizeof thread.vector_words);
#endif
}

void CallRepairs::leave_transfer_short([[maybe_unused]] pid_t tid) const {
#ifdef __x86_64__
  user_regs_struct r{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &r) != 0 || r.rip != finish_transfer_) return;
  r.rip = r.rcx;
  ptrace(PTRACE_SETREGS, tid, nullptr, &r);
#endif
}

}  // namespace memtally::collect
