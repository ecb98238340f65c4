#include "probe/next.hpp"

#include <dlfcn.h>
#include <gnu/libc-version.h>

#include <array>
#include <cerrno>

#include "probe/emit.hpp"
#include "probe/heap/new_hooks.hpp"
#include "probe/symbol_table.hpp"

namespace memtally::probe {

constinit NextFunctions resolved_next{};

namespace {

unwind::Module module_of(auto* function) {
  return unwind::find_module(reinterpret_cast<uintptr_t>(function)).value_or(unwind::Module{});
}

/// A module that is opened with RTLD_DEEPBIND, and a dlsym on libc's handle, look in libc before they look
/// here. If libc is next in line anyway, make its own table name our hooks.
void claim_from_libc(std::span<const char* const> names) {
  const NextFunctions& next = resolved_next;
  const SymbolTable ours(next.probe);
  const SymbolTable libc(next.libc);
  for (const char* name : names) {
    if (!next.libc.contains(reinterpret_cast<uintptr_t>(dlsym(RTLD_NEXT, name)))) return;
  }
  const SymbolTable::Editor editor(libc);
  for (const char* name : names) editor.redirect(name, ours.address_of(name));
}

}  // namespace

void resolve_next() {
  // This is the process's first allocation, so it has no other thread yet. Before glibc 2.34, dlsym itself
  // calls calloc, and copes with a refusal.
  NextFunctions& next = resolved_next;
  const int saved_errno = errno;
  const OwnWork own_work;
  next.calloc = [](size_t, size_t) noexcept -> void* { return nullptr; };
  next.is_resolved.store(true, std::memory_order_release);
  next.probe = module_of(&resolve_next);
  next.libc = module_of(&gnu_get_libc_version);

#define MEMTALLY_RESOLVE(name) next.name = reinterpret_cast<decltype(next.name)>(dlsym(RTLD_NEXT, #name));
  MEMTALLY_HEAP_FUNCTIONS(MEMTALLY_RESOLVE)
  MEMTALLY_MAP_FUNCTIONS(MEMTALLY_RESOLVE)
  MEMTALLY_OTHER_FUNCTIONS(MEMTALLY_RESOLVE)
#undef MEMTALLY_RESOLVE
  if (const unwind::Module allocator = module_of(next.malloc); allocator.begin != next.libc.begin) {
    next.allocator = allocator;
  }

  resolve_operators();
#define MEMTALLY_NAME(name) #name,
  claim_from_libc(std::array{MEMTALLY_HEAP_FUNCTIONS(MEMTALLY_NAME)});
  claim_from_libc(std::array{MEMTALLY_MAP_FUNCTIONS(MEMTALLY_NAME)});
#undef MEMTALLY_NAME
  errno = saved_errno;
}

}  // namespace memtally::probe
