// mlockall, which must succeed whenever it would without the probe.
//
// The kernel refuses it if the whole address space is larger than RLIMIT_MEMLOCK. That is often 8 MiB, which
// the probe's ring and tables exceed by themselves. So the probe's own memory is never locked, and never
// counted.
#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <charconv>

#include "probe/runtime/connection.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/next.hpp"
#include "wire/system_call.hpp"

namespace memtally::probe {
namespace {

using wire::system_call;

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

/// The probe's tables and its ring, in order of address. The threads' states are small, and left out.
std::array<AddressRange, 2> own_ranges() {
  const uintptr_t page = getpagesize();
  const unwind::Module& probe = next().probe;
  const AddressRange tables{probe.begin & -page, (probe.end + page - 1) & -page};
  const AddressRange ring{connection.ring.address(), connection.ring.address() + connection.ring.bytes()};
  return tables.begin < ring.begin ? std::array{tables, ring} : std::array{ring, tables};
}

/// Calls `visit` with each range that the program itself has mapped. False if they cannot be listed.
bool for_each_program_range(auto visit) {
  const long file = system_call(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  std::array<char, 2 * 16 + 2> start{};  // Of a line: "begin-end ".
  size_t length = 0;
  std::array<char, 256> text{};
  for (long count = 0; (count = system_call(SYS_read, file, text.data(), text.size())) > 0;) {
    for (const char c : std::span(text).first(count)) {
      if (length < start.size()) start[length++] = c;
      if (c != '\n') continue;
      AddressRange range;
      const char* dash = std::from_chars(start.data(), start.data() + length, range.begin, 16).ptr;
      std::from_chars(dash + 1, start.data() + length, range.end, 16);
      length = 0;
      for (const AddressRange own : own_ranges()) {
        if (range.begin < std::min(own.begin, range.end))
          visit(AddressRange{range.begin, std::min(own.begin, range.end)});
        range.begin = std::max(range.begin, own.end);
      }
      if (range.begin < range.end) visit(range);
    }
  }
  system_call(SYS_close, file);
  return true;
}

/// What mlockall would have done without the probe. False if it would have failed all the same.
bool lock_program(int flags) {
  uint64_t bytes = 0;
  rlimit limit{};
  system_call(SYS_prlimit64, 0, RLIMIT_MEMLOCK, nullptr, &limit);
  if (!for_each_program_range([&](AddressRange range) { bytes += range.end - range.begin; }) ||
      bytes > limit.rlim_cur)
    return false;
  // As mlockall does, pass over what cannot be made resident, such as guard pages.
  for_each_program_range([&](AddressRange range) {
    system_call(SYS_mlock2, range.begin, range.end - range.begin, flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0);
  });
  return !(flags & MCL_FUTURE) || system_call(SYS_mlockall, flags & ~MCL_CURRENT) == 0;
}

}  // namespace

MEMTALLY_HOOK int mlockall(int flags) noexcept {
  const int saved_errno = errno;
  const int result = next().mlockall(flags);
  // A sandbox may allow no other call.
  if (connection.is_disconnected_for_good.load()) return result;
  if (result != 0 && (errno != ENOMEM || !lock_program(flags))) return result;
  for (const AddressRange own : own_ranges()) system_call(SYS_munlock, own.begin, own.end - own.begin);
  if (flags & MCL_FUTURE) connection.locks_new_memory.store(true);
  errno = saved_errno;
  return 0;
}

}  // namespace memtally::probe
