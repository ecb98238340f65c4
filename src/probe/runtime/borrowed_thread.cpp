#include "probe/runtime/borrowed_thread.hpp"

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <utility>

#include "probe/runtime/looks.hpp"
#include "wire/system_call.hpp"

namespace memtally::probe {
namespace {

using Call = wire::BorrowedThread::Call;

bool is_call_ended_by_signal(const wire::BorrowedThread& thread) {
  uint64_t pending = 0;
  wire::system_call(SYS_rt_sigpending, &pending, sizeof pending);
  for (int signal = 1; signal <= 64; ++signal) {
    if (((pending & ~thread.signal_mask) >> (signal - 1) & 1) == 0) continue;
    struct {
      uintptr_t handler, flags, restorer, mask;
    } action{};  // As the kernel has it.
    wire::system_call(SYS_rt_sigaction, signal, nullptr, &action, sizeof pending);
    const bool has_handler = action.handler > reinterpret_cast<uintptr_t>(SIG_IGN);
    if (has_handler && (thread.call != Call::restarts_if_handler_asks || !(action.flags & SA_RESTART)))
      return true;
  }
  return false;
}

}  // namespace

void prepare_to_resume(wire::BorrowedThread& thread) {
  wire::BorrowedThread::Registers& registers = thread.registers;
  if (thread.call == Call::none) return;
  const bool is_ended = is_call_ended_by_signal(thread);
  if (thread.call == Call::may_be_short && !is_ended) {
    registers.r11 = thread.call_number;
    registers.rcx = std::exchange(registers.rip, look_addresses().finish_transfer);
  } else if (thread.call != Call::may_be_short && is_ended) {
    registers.rax = -EINTR;
    registers.rip += wire::kSystemCallBytes;
  }
}

}  // namespace memtally::probe
