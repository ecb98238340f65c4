// Completes a blocking transfer that a look has cut short.
//
// Stopping a thread in the middle of a large write makes the call return what it has written so far. POSIX
// allows that only if a signal handler ran, so a program without handlers may not expect it. The collector
// therefore sends such a thread here, with one change to its registers, and this code makes the remaining
// calls and then returns the total to the place after the first. It needs nothing more of the collector,
// which may be killed at any time.
#ifdef __x86_64__

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <algorithm>
#include <span>

#include "wire/system_call.hpp"

namespace memtally::probe {
namespace {

using wire::system_call;

struct InterruptedCall {
  long descriptor, second, third, fourth, fifth, sixth;
  long number;
  long done;
};

bool is_stream(long socket) {
  int type = 0;
  socklen_t size = sizeof type;
  return system_call(SYS_getsockopt, socket, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

struct stat status_of(long descriptor) {
  struct stat status {};
  system_call(SYS_fstat, descriptor, &status);
  return status;
}

/// Such as /dev/urandom, which always gives all that is asked for.
bool is_memory_device(long descriptor) {
  const struct stat status = status_of(descriptor);
  constexpr unsigned kMemoryDevices = 1;
  return S_ISCHR(status.st_mode) && status.st_rdev >> 8 == kMemoryDevices;
}

/// Passes what lies beyond `done` bytes to `transfer`, and stops as the first call would have: at an error or
/// at a short count.
long transfer_rest(std::span<const iovec> parts, long done, auto transfer) {
  // Linux transfers no more than this in one call.
  constexpr long kMaxBytes = 0x7ffff000;
  long end = 0;
  for (const iovec& part : parts) {
    const long begin = end;
    end = std::min(kMaxBytes, end + static_cast<long>(part.iov_len));
    if (done >= end) continue;
    done += std::max(0L, transfer(static_cast<char*>(part.iov_base) + (done - begin), end - done));
    if (done < end) break;
  }
  return done;
}

}  // namespace

extern "C" [[gnu::used]] long memtally_finish_transfer(const InterruptedCall* interrupted) {
  const InterruptedCall& call = *interrupted;
  const iovec whole{reinterpret_cast<void*>(call.second), static_cast<size_t>(call.third)};
  const auto rest_by = [&](std::span<const iovec> parts, long number, long flags = 0) {
    return transfer_rest(parts, call.done, [&](char* data, long bytes) {
      return system_call(number, call.descriptor, data, bytes, flags);
    });
  };
  const auto parts_of_message = [&] {
    const auto* message = reinterpret_cast<const msghdr*>(call.second);
    return std::span<const iovec>(message->msg_iov, message->msg_iovlen);
  };
  const auto waits_for_all = [&](long flags) {
    return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && is_stream(call.descriptor);
  };
  // Stopping a thread does not shorten its write to a file, so that has met a limit.
  if ((call.number == SYS_write || call.number == SYS_writev) && S_ISREG(status_of(call.descriptor).st_mode))
    return call.done;
  switch (call.number) {
    case SYS_write:
      return rest_by({&whole, 1}, SYS_write);
    case SYS_writev:
      return rest_by({reinterpret_cast<const iovec*>(call.second), static_cast<size_t>(call.third)},
                     SYS_write);
    case SYS_sendto:
      return rest_by({&whole, 1}, SYS_sendto, call.fourth);
    case SYS_sendmsg:
      return rest_by(parts_of_message(), SYS_sendto, call.third);
    case SYS_read:
      return is_memory_device(call.descriptor) ? rest_by({&whole, 1}, SYS_read) : call.done;
    case SYS_recvfrom:
      return waits_for_all(call.fourth) ? rest_by({&whole, 1}, SYS_recvfrom, call.fourth) : call.done;
    case SYS_recvmsg:
      // Further calls would drop the descriptors that come with the data.
      return waits_for_all(call.third) && !reinterpret_cast<const msghdr*>(call.second)->msg_control
                 ? rest_by(parts_of_message(), SYS_recvfrom, call.third)
                 : call.done;
    case SYS_getrandom: {
      const iovec room{reinterpret_cast<void*>(call.descriptor), static_cast<size_t>(call.second)};
      return transfer_rest({&room, 1}, call.done, [&](char* data, long bytes) {
        return system_call(SYS_getrandom, data, bytes, call.third);
      });
    }
    default:
      return call.done;
  }
}

// It is entered as if from the system call, with the call's number in r11 and the place to return to in rcx,
// both of which a system call overwrites anyway. It keeps the other general registers, and the 128 bytes
// below the stack pointer. The collector sends only threads that are in one of libc's wrappers, which have no
// vector registers in use.
asm(R"(
  .pushsection .text
  .globl memtally_finish_transfer_entry
  .hidden memtally_finish_transfer_entry
  .type memtally_finish_transfer_entry, @function
memtally_finish_transfer_entry:
  .cfi_startproc
  .cfi_def_cfa %rsp, 0
  .cfi_register %rip, %rcx
  lea -128(%rsp), %rsp
  .cfi_def_cfa_offset 128
  push %rcx
  .cfi_def_cfa_offset 136
  .cfi_offset %rip, -136
  push %rbp
  .cfi_def_cfa_offset 144
  .cfi_offset %rbp, -144
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  and $-16, %rsp
  push %rax
  push %r11
  push %r9
  push %r8
  push %r10
  push %rdx
  push %rsi
  push %rdi
  mov %rsp, %rdi
  call memtally_finish_transfer
  pop %rdi
  pop %rsi
  pop %rdx
  pop %r10
  pop %r8
  pop %r9
  leave
  .cfi_def_cfa %rsp, 136
  .cfi_restore %rbp
  pop %rcx
  .cfi_def_cfa_offset 128
  .cfi_register %rip, %rcx
  lea 128(%rsp), %rsp
  .cfi_def_cfa_offset 0
  notrack jmp *%rcx
  .cfi_endproc
  .size memtally_finish_transfer_entry, . - memtally_finish_transfer_entry
  .popsection
)");

}  // namespace memtally::probe

#endif
