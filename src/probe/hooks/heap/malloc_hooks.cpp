// The C library's heap functions.
#include "probe/hooks/heap/recording.hpp"
#include "probe/runtime/emit.hpp"

namespace memtally::probe {
namespace {

[[gnu::always_inline]] inline void* resize_block(void* block, size_t bytes) {
  return skip_release(block) && skip_block(bytes) ? resolved_next.realloc(block, bytes)
                                                  : resize_recorded(block, bytes);
}

/// libc's copying functions call malloc, where they are seen. An allocator's own versions do not.
template <class Copy>
[[gnu::noinline]] char* copy_recorded(Copy copy) {
  char* text = copy();
  if (text) record_allocation(text, std::strlen(text) + 1, unwind::caller());
  return text;
}

[[gnu::always_inline]] inline char* resolve_path(decltype(&realpath) real, const char* path, char* out) {
  return !out && next().is_from_allocator(real) ? copy_recorded([=] { return real(path, nullptr); })
                                                : real(path, out);
}

}  // namespace

MEMTALLY_HOOK void* malloc(size_t bytes) noexcept {
  return allocate_block(bytes, [=](auto& real) { return real.malloc(bytes); });
}

MEMTALLY_HOOK void free(void* block) noexcept {
  skip_release(block) ? resolved_next.free(block) : free_recorded(block);
}

MEMTALLY_HOOK void* calloc(size_t count, size_t size) noexcept {
  return allocate_block(array_bytes(count, size), [=](auto& real) { return real.calloc(count, size); });
}

MEMTALLY_HOOK void* realloc(void* block, size_t bytes) noexcept { return resize_block(block, bytes); }

MEMTALLY_HOOK void* reallocarray(void* block, size_t count, size_t size) noexcept {
  return resize_block(block, array_bytes(count, size));
}

MEMTALLY_HOOK int posix_memalign(void** block, size_t alignment, size_t bytes) noexcept {
  if (skip_block(bytes)) return resolved_next.posix_memalign(block, alignment, bytes);
  const int error = next().posix_memalign(block, alignment, bytes);
  if (error == 0 && connection.takes_looks) erase_old_contents(*block, 0, bytes);
  if (error == ENOMEM || (error == 0 && *block))
    record_allocation(error ? nullptr : *block, bytes, unwind::caller());
  return error;
}

MEMTALLY_HOOK void* aligned_alloc(size_t alignment, size_t bytes) noexcept {
  return allocate_block(bytes, [=](auto& real) { return real.aligned_alloc(alignment, bytes); });
}

MEMTALLY_HOOK void* memalign(size_t alignment, size_t bytes) noexcept {
  return allocate_block(bytes, [=](auto& real) { return real.memalign(alignment, bytes); });
}

MEMTALLY_HOOK void* valloc(size_t bytes) noexcept {
  return allocate_block(bytes, [=](auto& real) { return real.valloc(bytes); });
}

MEMTALLY_HOOK void* pvalloc(size_t bytes) noexcept {
  return allocate_block(bytes, [=](auto& real) { return real.pvalloc(bytes); });
}

MEMTALLY_HOOK char* strdup(const char* text) noexcept {
  const auto real = next().strdup;
  return next().is_from_allocator(real) ? copy_recorded([=] { return real(text); }) : real(text);
}

MEMTALLY_HOOK char* strndup(const char* text, size_t most) noexcept {
  const auto real = next().strndup;
  return next().is_from_allocator(real) ? copy_recorded([=] { return real(text, most); }) : real(text, most);
}

MEMTALLY_HOOK char* memtally_versioned_realpath(const char* path, char* out) {
  return resolve_path(next().realpath, path, out);
}
MEMTALLY_HOOK char* memtally_versioned_oldest_realpath(const char* path, char* out) {
  return resolve_path(next().oldest_realpath, path, out);
}
MEMTALLY_VERSIONS(realpath, "GLIBC_2.3");

}  // namespace memtally::probe
