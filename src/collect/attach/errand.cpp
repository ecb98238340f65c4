#include "collect/attach/errand.hpp"

#include <dlfcn.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>

#include "collect/looks/interrupted_calls.hpp"
#include "wire/late_start.hpp"

#ifdef __x86_64__

#include <cpuid.h>

extern "C" [[gnu::visibility("hidden")]] const char memtally_errand_begin[], memtally_errand_write[],
    memtally_errand_end[];

// It is entered with the stack pointer at an ErrandOrder. It works on a stack of its own, with signals
// blocked, and keeps errno and the vector registers. It leaves the kernel's record of an interrupted sleep
// alone, which a return by way of sigreturn would not, so a sleep ends when it was to end.
asm(R"(
  .pushsection .rodata
  .globl memtally_errand_begin, memtally_errand_write, memtally_errand_end
  .hidden memtally_errand_begin, memtally_errand_write, memtally_errand_end
memtally_errand_begin:
  mov %rsp, %rbx
  mov 80(%rbx), %rbp
  mov $14, %eax                 # rt_sigprocmask(SIG_BLOCK, blocked, &thread->signal_mask)
  xor %edi, %edi
  lea 64(%rbx), %rsi
  mov %rbp, %rdx
  mov $8, %r10d
  syscall
  mov $9, %eax                  # mmap of 1 MiB, private and anonymous
  mov $0x100000, %esi
  mov $3, %edx
  mov $0x22, %r10d
  or $-1, %r8
  xor %r9d, %r9d
  syscall
  test %rax, %rax
  js 5f
  mov %rax, %r12
  lea 0xfc000(%rax), %rsp
  mov $0x800ff, %eax            # x87, SSE, AVX, AVX-512 and APX
  xor %edx, %edx
  xsave64 (%rsp)
  cld
  call *24(%rbx)                # __errno_location
  mov %rax, %r13
  mov (%rax), %r14d

  mov 32(%rbx), %rdi
  mov 72(%rbx), %rsi
  call *(%rbx)                  # dlopen
  test %rax, %rax
  jz 1f
  mov %rax, %rdi
  mov 40(%rbx), %rsi
  call *8(%rbx)                 # dlsym
  test %rax, %rax
  jz 1f
  mov 48(%rbx), %rdi
  mov %rbp, %rsi
  call *%rax                    # The probe's start
  jmp 2f
1:
  mov 16(%rbx), %rcx
  jrcxz 6f
  call *%rcx                    # dlerror
6:
  test %rax, %rax
  cmovz 32(%rbx), %rax
2:
  mov %rax, %r15
  mov $2, %eax                  # open(outcome_file, O_WRONLY | O_CLOEXEC)
  mov 56(%rbx), %rdi
  mov $0x80001, %esi
  syscall
  test %eax, %eax
  js 4f
  mov %eax, %edi
  xor %edx, %edx
3:
  inc %edx
  cmpb $0, -1(%r15, %rdx)
  jne 3b
  mov %r15, %rsi
  mov $1, %eax                  # write
  syscall
  mov $3, %eax                  # close
  syscall
4:
  mov %r14d, (%r13)
  mov $0x800ff, %eax
  xor %edx, %edx
  xrstor64 (%rsp)
  mov %rbx, %rsp
  mov $11, %eax                 # munmap
  mov %r12, %rdi
  mov $0x100000, %esi
  syscall
5:
  mov $14, %eax                 # rt_sigprocmask(SIG_SETMASK, &thread->signal_mask, NULL)
  mov $2, %edi
  mov %rbp, %rsi
  xor %edx, %edx
  mov $8, %r10d
  syscall
  lea 24(%rbp), %rsp
  .irp name, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax
  pop %\name
  .endr
  popfq
  ret $128

# This is entered as if from a write, with the call's number in r11 and the place to return to in rcx.
memtally_errand_write:
  lea -128(%rsp), %rsp
  push %rcx
  push %rsi
  push %rdx
  push %rax
  add %rax, %rsi
  sub %rax, %rdx
  mov %r11, %rax
  syscall
  pop %rcx
  test %rax, %rax
  lea (%rax, %rcx), %rax
  cmovs %rcx, %rax
  pop %rdx
  pop %rsi
  ret $128
memtally_errand_end:
  .popsection
)");

#endif

namespace memtally::collect {
namespace {

/// The code above knows these offsets.
struct ErrandOrder {
  uint64_t dlopen, dlsym, dlerror, errno_location;
  uint64_t probe, symbol, job_directory, outcome_file;
  uint64_t blocked_signals, dlopen_flags, thread;
};
static_assert(offsetof(ErrandOrder, thread) == 80 && offsetof(wire::BorrowedThread, registers) == 24);

ErrandOrder find_errand_functions(const std::vector<RemoteModule>& modules) {
  const auto find = [&](std::string_view name) {
    uint64_t address = 0;
    for (const RemoteModule& module : modules) {
      const bool is_glibcs =
          module.role == RemoteModule::Role::libc || module.role == RemoteModule::Role::loader;
      if (!is_glibcs) continue;
      const uint64_t found = module.find(name);
      // With dlmopen there are several copies of libc. The first to be loaded lies highest.
      if (found != 0) address = found;
    }
    return address;
  };
  ErrandOrder order{find("dlopen"), find("dlsym"), find("dlerror"), find("__errno_location")};
  // Before glibc 2.34, those are in libdl, which not every program has.
  if (order.dlopen == 0) order = {find("__libc_dlopen_mode"), find("__libc_dlsym"), 0, order.errno_location};
  order.dlopen_flags = RTLD_NOW;
  // glibc's SIGSETXID stays open: its sender waits for the handler under a lock that dlopen takes.
  constexpr int kSetIdSignal = 33;
  order.blocked_signals = ~(uint64_t{1} << (kSetIdSignal - 1));
  return order;
}

#ifdef __x86_64__

/// Returns the code's address, or 0.
uint64_t place_errand_code(pid_t tid, const std::vector<RemoteModule>& modules) {
  std::string code(memtally_errand_begin, memtally_errand_end);
  code.resize((code.size() + sizeof(long) - 1) / sizeof(long) * sizeof(long));
  const RemoteModule* host = nullptr;
  for (const RemoteModule& module : modules) {
    if (module.spare_end - module.spare_begin < code.size() || module.path == "[vdso]") continue;
    // Any but an ordinary library is sure to stay loaded.
    if (!host || (host->role == RemoteModule::Role::program && module.role != RemoteModule::Role::program))
      host = &module;
  }
  if (!host) return 0;
  const uint64_t address = host->spare_end - code.size();
  for (size_t offset = 0; offset < code.size(); offset += sizeof(long)) {
    long word = 0;
    std::memcpy(&word, &code[offset], sizeof word);
    if (ptrace(PTRACE_POKETEXT, tid, address + offset, word) != 0) return 0;
  }
  return address;
}

/// What the kernel would have done to start the thread's system call again is done to its saved registers.
wire::BorrowedThread describe_thread(const user_regs_struct& r) {
  using Call = wire::BorrowedThread::Call;
  wire::BorrowedThread thread{.call_number = r.orig_rax,
                              .registers = {r.r15, r.r14, r.r13, r.r12, r.r11, r.r10, r.r9, r.r8, r.rdi,
                                            r.rsi, r.rbp, r.rbx, r.rdx, r.rcx, r.rax, r.eflags, r.rip}};
  if (static_cast<long>(r.orig_rax) < 0) return thread;
  // The kernel's ERESTARTSYS, ERESTARTNOINTR, ERESTARTNOHAND and ERESTART_RESTARTBLOCK.
  constexpr long kIfHandlerAsks = -512, kAlways = -513, kUnlessHandled = -514, kWhereItWas = -516;
  const auto result = static_cast<long>(r.rax);
  if (result == kIfHandlerAsks || result == kAlways || result == kUnlessHandled || result == kWhereItWas) {
    thread.registers.rax = result == kWhereItWas ? SYS_restart_syscall : r.orig_rax;
    thread.registers.rip -= wire::kSystemCallBytes;
    if (result != kAlways)
      thread.call = result == kIfHandlerAsks ? Call::restarts_if_handler_asks : Call::restarts;
  } else if (may_be_short(static_cast<long>(r.orig_rax), result, r.rsi, r.rdx)) {
    thread.call = Call::may_be_short;
  }
  return thread;
}

#endif

}  // namespace

bool can_run_errand(const std::vector<RemoteModule>& modules) {
  const ErrandOrder order = find_errand_functions(modules);
  return order.dlopen != 0 && order.dlsym != 0 && order.errno_location != 0;
}

#ifdef __x86_64__

void finish_cut_write(pid_t tid, const std::vector<RemoteModule>& modules) {
  user_regs_struct r{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &r) != 0 ||
      (r.orig_rax != SYS_write && r.orig_rax != SYS_sendto) ||
      !may_be_short(static_cast<long>(r.orig_rax), static_cast<long>(r.rax), r.rsi, r.rdx))
    return;
  // A runtime that makes its own calls, as Go does, expects short counts, and may have no room on its stack.
  const auto makes_the_call = [&](const RemoteModule& each) {
    return each.role == RemoteModule::Role::program && each.contains(r.rip);
  };
  const uint64_t code = std::ranges::any_of(modules, makes_the_call) ? 0 : place_errand_code(tid, modules);
  if (code == 0) return;
  r.r11 = std::exchange(r.orig_rax, -1);
  r.rcx = std::exchange(r.rip, code + (memtally_errand_write - memtally_errand_begin));
  ptrace(PTRACE_SETREGS, tid, nullptr, &r);
}

std::string send_on_errand(pid_t tid, const Errand& errand, const RemoteMemory& memory,
                           const std::vector<RemoteModule>& modules) {
  unsigned a = 0, b = 0, features = 0, d = 0;
  if (!__get_cpuid(1, &a, &b, &features, &d) || !(features & bit_OSXSAVE))
    return "this processor lacks XSAVE";
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &registers) != 0) return "it has ended";

  // Its stack gets the order, the texts, and last the registers, right below the 128 bytes that a function
  // may use without moving the stack pointer.
  constexpr uint64_t kRedZoneBytes = 128;
  const wire::BorrowedThread thread = describe_thread(registers);
  ErrandOrder order = find_errand_functions(modules);
  std::string texts;
  const auto add_text = [&](const std::string& text) {
    texts += text + '\0';
    return texts.size() - text.size() - 1;
  };
  order.probe = add_text(errand.probe);
  order.symbol = add_text(wire::kStartSymbol);
  order.job_directory = add_text(errand.job_directory);
  order.outcome_file = add_text(errand.outcome_file);
  texts.resize((texts.size() + 7) / 8 * 8);
  order.thread = registers.rsp - kRedZoneBytes - sizeof thread;
  for (uint64_t* text : {&order.probe, &order.symbol, &order.job_directory, &order.outcome_file})
    *text += order.thread - texts.size();
  const std::string bytes = std::string(reinterpret_cast<const char*>(&order), sizeof order) + texts +
                            std::string(reinterpret_cast<const char*>(&thread), sizeof thread);

  registers.rsp -= kRedZoneBytes + bytes.size();
  registers.rip = place_errand_code(tid, modules);
  registers.orig_rax = -1;
  if (registers.rip == 0) return "the kernel does not let memtally add to its code";
  if (!memory.write(registers.rsp, bytes)) return "its thread has no room on its stack";
  return ptrace(PTRACE_SETREGS, tid, nullptr, &registers) == 0 ? "" : "it has ended";
}

#else

void finish_cut_write(pid_t, const std::vector<RemoteModule>&) {}

std::string send_on_errand(pid_t, const Errand&, const RemoteMemory&, const std::vector<RemoteModule>&) {
  return "attaching from outside needs x86-64";
}

#endif

}  // namespace memtally::collect
