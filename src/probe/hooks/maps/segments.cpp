#include "probe/hooks/maps/segments.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "probe/runtime/emit.hpp"
#include "probe/runtime/next.hpp"
#include "probe/runtime/side_stack.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

[[gnu::noinline]] uint64_t send_segment(int descriptor, const unwind::Registers& caller) {
  constexpr std::string_view kFolder = "/proc/self/fd/";
  std::array<char, 32> link{};
  std::to_chars(std::ranges::copy(kFolder, link.data()).out, &link.back(), descriptor);
  std::array<char, 320> target;
  const long length = wire::system_call(SYS_readlinkat, AT_FDCWD, link.data(), target.data(), target.size());
  const std::string_view path(target.data(), std::max(length, 0L));
  struct stat about {};
  if (!(path.starts_with("/dev/shm/") || path.starts_with("/memfd:")) ||
      wire::system_call(SYS_fstat, descriptor, &about) != 0) {
    return 0;
  }
  const uint64_t changed_ns = about.st_ctim.tv_sec * uint64_t{1'000'000'000} + about.st_ctim.tv_nsec;
  send_from(&caller, wire::SegmentOpened{about.st_ino, descriptor, path, changed_ns});
  return about.st_ino;
}

}  // namespace

uint64_t report_segment(int descriptor, const unwind::Registers& caller) {
  uint64_t inode = 0;
  with_stack_room([&] { inode = send_segment(descriptor, caller); });
  return inode;
}

MEMTALLY_HOOK int memfd_create(const char* name, unsigned flags) noexcept {
  const unwind::Registers caller = unwind::caller();
  const int descriptor = next().memfd_create(name, flags);
  if (descriptor >= 0 && is_recording()) report_segment(descriptor, caller);
  return descriptor;
}

MEMTALLY_HOOK int shmget(key_t key, size_t bytes, int flags) noexcept {
  const unwind::Registers caller = unwind::caller();
  const int id = next().shmget(key, bytes, flags);
  if (id >= 0 && (key == IPC_PRIVATE || (flags & IPC_CREAT)))
    send_from(&caller, wire::SegmentOpened{.descriptor = id});
  return id;
}

}  // namespace memtally::probe
