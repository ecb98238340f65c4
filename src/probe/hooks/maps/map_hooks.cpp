// mmap, munmap, mremap and mprotect.
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cstdarg>

#include "probe/hooks/maps/segments.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/next.hpp"
#include "probe/runtime/rss_snapshots.hpp"
#include "wire/process_events.hpp"

namespace memtally::probe {
namespace {

using wire::MappingKind;

bool is_programs_own(const unwind::Registers& caller) {
  return !local.ignores_allocations && !next().allocator.contains(caller.ip);
}

/// Mapping /dev/zero is the older way to ask for anonymous memory.
[[gnu::noinline]] bool is_zero_device(int descriptor) {
  struct stat about {};
  wire::system_call(SYS_fstat, descriptor, &about);
  return S_ISCHR(about.st_mode) && about.st_rdev == makedev(1, 5);
}

MappingKind kind_of(int protection, int flags, int descriptor, const unwind::Registers& caller) {
  if (next().allocator.contains(caller.ip)) return MappingKind::allocator;
  if (local.ignores_allocations) return MappingKind::profiler;
  // Most files are mapped to be read, and asking about one can cost a trip to a file server.
  if (!(flags & MAP_ANONYMOUS) && (protection == PROT_READ || !is_zero_device(descriptor)))
    return MappingKind::file;
  return (flags & MAP_TYPE) == MAP_PRIVATE ? MappingKind::anonymous : MappingKind::shared_anonymous;
}

void report_failure(size_t bytes, const unwind::Registers& caller) {
  if (errno == ENOMEM && is_programs_own(caller)) report_failed_request(bytes, caller);
}

/// An allocator gives pages back after the blocks in them were freed, which is too late for a snapshot of
/// them.
void before_unmapping(size_t bytes, const unwind::Registers& caller) {
  if (is_programs_own(caller) && is_recording()) before_sized_release(bytes);
}

[[gnu::always_inline]] inline void* map_recorded(decltype(&mmap) real, void* address, size_t bytes,
                                                 int protection, int flags, int descriptor, off_t offset) {
  const unwind::Registers caller = unwind::caller();
  if (flags & MAP_FIXED) before_unmapping(bytes, caller);
  void* mapped = real(address, bytes, protection, flags, descriptor, offset);
  if (mapped == MAP_FAILED) {
    // Huge pages come from a reserve of their own, which is usually empty. Programs only try them.
    if (!(flags & MAP_HUGETLB)) report_failure(bytes, caller);
  } else if (is_recording()) {
    const MappingKind kind = kind_of(protection, flags, descriptor, caller);
    const bool may_be_segment =
        kind == MappingKind::file && (flags & MAP_SHARED) && (protection & PROT_WRITE);
    const uint64_t segment = may_be_segment ? report_segment(descriptor, caller) : 0;
    if (is_programs_own(caller)) count_sized_allocation(bytes);
    send_from(is_programs_own(caller) ? &caller : nullptr,
              wire::Mapped{id_of(mapped), bytes, kind, protection != PROT_NONE, segment},
              bytes >= local.backing_bytes);
  }
  return mapped;
}

}  // namespace

MEMTALLY_HOOK void* mmap(void* address, size_t bytes, int protection, int flags, int descriptor,
                         off_t offset) noexcept {
  return map_recorded(next().mmap, address, bytes, protection, flags, descriptor, offset);
}

MEMTALLY_HOOK void* mmap64(void* address, size_t bytes, int protection, int flags, int descriptor,
                           off64_t offset) noexcept {
  return map_recorded(next().mmap64, address, bytes, protection, flags, descriptor, offset);
}

MEMTALLY_HOOK int munmap(void* address, size_t bytes) noexcept {
  // The record comes first, so leave out what the kernel is sure to refuse.
  constexpr uint64_t kAddressSpace = uint64_t{1} << 47;
  if (id_of(address) % getpagesize() == 0 && bytes < kAddressSpace) {
    before_unmapping(bytes, unwind::caller());
    send(wire::Unmapped{id_of(address), bytes});
  }
  return next().munmap(address, bytes);
}

MEMTALLY_HOOK void* mremap(void* address, size_t old_bytes, size_t bytes, int flags, ...) noexcept {
  constexpr int kDontUnmap = 4;
  const unwind::Registers caller = unwind::caller();
  va_list rest;
  va_start(rest, flags);
  void* target = flags & (MREMAP_FIXED | kDontUnmap) ? va_arg(rest, void*) : nullptr;
  va_end(rest);

  if (bytes < old_bytes) before_unmapping(old_bytes - bytes, caller);
  send(wire::RemapBegin{id_of(address), old_bytes, (flags & kDontUnmap) != 0});
  void* mapped = next().mremap(address, old_bytes, bytes, flags, target);
  send_from(is_programs_own(caller) ? &caller : nullptr,
            wire::RemapEnd{mapped != MAP_FAILED, id_of(mapped), bytes});
  // Without MREMAP_MAYMOVE, a refusal only means that there is no room in place.
  if (mapped == MAP_FAILED && (flags & MREMAP_MAYMOVE)) report_failure(bytes, caller);
  return mapped;
}

MEMTALLY_HOOK int mprotect(void* address, size_t bytes, int protection) noexcept {
  const unwind::Registers caller = unwind::caller();
  const bool is_accessible = protection != PROT_NONE;
  const int result = next().mprotect(address, bytes, protection);
  if (result == 0 && is_programs_own(caller)) {
    send_from(is_accessible ? &caller : nullptr, wire::Protected{id_of(address), bytes, is_accessible});
  }
  return result;
}

/// Dropping pages frees no block and no mapping, but it makes RSS fall.
MEMTALLY_HOOK int madvise(void* address, size_t bytes, int advice) noexcept {
  if (advice == MADV_DONTNEED || advice == MADV_REMOVE) before_unmapping(bytes, unwind::caller());
  return next().madvise(address, bytes, advice);
}

}  // namespace memtally::probe
