// Steps aside when the program installs a seccomp filter, which may punish any system call of the probe's
// with death. Its RSS is still measured from outside. A program that it starts finds the filter by
// wire/seccomp.hpp.
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "probe/hooks/heap/recording.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/late_start.hpp"
#include "probe/runtime/next.hpp"
#include "probe/runtime/rss_snapshots.hpp"
#include "wire/notice.hpp"

namespace memtally::probe {
namespace {

/// libseccomp learns what the kernel offers from calls that are meant to fail, which have no filter or a flag
/// too many.
bool would_confine(bool is_strict, bool is_filter, long flags, long filter) {
  return is_strict ? flags == 0 : is_filter && filter != 0;
}

[[gnu::noinline]] void step_aside() {
  if (is_recording()) {
    send(wire::HeapGap{"it installed a seccomp filter, and recording stopped there"});
    wait_for_snapshot(false);
  }
  const bool was_recording = disconnect_for_good();
  if (connection.is_late) leave_before_sandbox();
  if (!was_recording) return;
  releases_are_filtered.store(true);
  // The filter may be for all threads, so give those that are inside a hook a moment to leave it.
  const timespec moment{.tv_nsec = 10'000'000};
  if (connection.ring.may_have_other_writers()) wire::system_call(SYS_nanosleep, &moment, nullptr);
}

void before_prctl(long option, long mode, long filter) {
  if (static_cast<int>(option) == PR_SET_SECCOMP &&
      would_confine(mode == SECCOMP_MODE_STRICT, mode == SECCOMP_MODE_FILTER, 0, filter)) {
    step_aside();
  }
}

/// A library's IFUNC resolver may ask the kernel about the processor before the loader has relocated the
/// probe.
bool is_relocated() {
  static const volatile void* const volatile self = &self;
  return self == &self;
}

/// Until then not even errno can be reached.
long call_kernel(long number, long a, long b, long c, long d, long e, long f) {
  constexpr long kMaxError = 4095;
  const long result = wire::system_call(number, a, b, c, d, e, f);
  return result < 0 && result >= -kMaxError ? -1 : result;
}

}  // namespace

// libc declares these two with an ellipsis. Taking every register that it could stand for lets them end in a
// jump.

MEMTALLY_HOOK int memtally_prctl(int option, long a, long b, long c, long d) asm("prctl");
int memtally_prctl(int option, long a, long b, long c, long d) {
  if (!is_relocated()) return static_cast<int>(call_kernel(SYS_prctl, option, a, b, c, d, 0));
  before_prctl(option, a, b);
  return next().prctl(option, a, b, c, d);
}

MEMTALLY_HOOK long memtally_syscall(long number, long a, long b, long c, long d, long e,
                                    long f) asm("syscall");
long memtally_syscall(long number, long a, long b, long c, long d, long e, long f) {
  if (!is_relocated()) return call_kernel(number, a, b, c, d, e, f);
  if (number == SYS_prctl) before_prctl(a, b, c);
  const auto operation = static_cast<int>(a);
  if (number == SYS_seccomp && would_confine(operation == SECCOMP_SET_MODE_STRICT,
                                             operation == SECCOMP_SET_MODE_FILTER, static_cast<int>(b), c)) {
    step_aside();
  }
  return next().syscall(number, a, b, c, d, e, f);
}

}  // namespace memtally::probe
