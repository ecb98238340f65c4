// The first hook to be called gets here, and the program may then hold any lock of libc's or the loader's:
// the first allocation of curl comes from newlocale. So the look-ups read the symbol tables themselves. dlsym
// would allocate, take the loader's lock and disturb dlerror, which takes the locale's; and before glibc 2.36
// it gives the oldest version of a function.
#include "probe/runtime/next.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "probe/hooks/heap/entry_points.hpp"
#include "probe/hooks/heap/new_hooks.hpp"
#include "probe/runtime/connection.hpp"
#include "probe/runtime/symbol_table.hpp"
#include "unwind/module_list.hpp"

namespace memtally::probe {

constinit NextFunctions resolved_next{};

namespace {

/// The first module that comes after the probe and passes the test. The list has only the modules that the
/// program started with, in the order in which they are searched, since loading another would have allocated.
/// A probe that is loaded late stands in for one that comes right after the executable.
unwind::Module first_after_probe(auto test) {
  const link_map* const own = resolved_next.probe.map;
  for (const link_map* map = connection.is_late ? unwind::first_module() : own; map && (map = map->l_next);) {
    if (map == own) continue;
    if (const unwind::Module module = unwind::module_of(*map); test(module)) return module;
  }
  return {};
}

bool is_libc(const unwind::Module& module) { return SymbolTable(module).address_of("gnu_get_libc_version"); }

bool comes_after_libc(const link_map* map) {
  while (map && (map = map->l_prev)) {
    if (is_libc(unwind::module_of(*map))) return true;
  }
  return false;
}

void look_up(NextFunctions& next) {
  // The program has been linked against libc, so it asks for the versions that libc gives to these names.
  const SymbolTable libc(next.libc);
#define MEMTALLY_LOOK_UP(name) Lookup{#name, libc.version_of(#name), reinterpret_cast<void**>(&next.name)},
#define MEMTALLY_LOOK_UP_OLDEST(name) \
  Lookup{#name, kOldestVersion, reinterpret_cast<void**>(&next.oldest_##name)},
  const std::array lookups{MEMTALLY_FUNCTIONS(MEMTALLY_LOOK_UP)
                               MEMTALLY_CHANGED_FUNCTIONS(MEMTALLY_LOOK_UP_OLDEST)};
#undef MEMTALLY_LOOK_UP
#undef MEMTALLY_LOOK_UP_OLDEST
  find_next(lookups);
  if (!next.mmap64) next.mmap64 = next.mmap;  // musl has only the one.
}

/// A module that is opened with RTLD_DEEPBIND, and a dlsym on a library's handle, look in that library before
/// they look here. Where it is next in line anyway, this makes its own table name our hooks.
void redirect_to_hooks(const unwind::Module& library) {
  struct Hooked {
    const char* name;
    uintptr_t next;
  };
#define MEMTALLY_HOOKED(name) Hooked{#name, reinterpret_cast<uintptr_t>(resolved_next.name)},
  const std::array heap{MEMTALLY_HEAP_FUNCTIONS(MEMTALLY_HOOKED)};
  const std::array maps{MEMTALLY_MAP_FUNCTIONS(MEMTALLY_HOOKED)};
#undef MEMTALLY_HOOKED
  const SymbolTable ours(resolved_next.probe);
  const SymbolTable theirs(library);
  const SymbolTable::Editor editor(theirs);
  const auto redirect = [&](const Hooked& function) {
    if (library.contains(function.next)) editor.redirect(function.name, ours.address_of(function.name));
  };
  if (library.contains(heap.front().next)) std::ranges::for_each(heap, redirect);
  std::ranges::for_each(maps, redirect);
}

}  // namespace

void find_next(std::span<const Lookup> lookups) {
  if (!resolved_next.is_glibc()) {
    for (const Lookup& lookup : lookups) *lookup.result = dlsym(RTLD_NEXT, lookup.name);
    dlerror();
    return;
  }
  first_after_probe([&](const unwind::Module& module) {
    const SymbolTable table(module);
    bool is_done = true;
    for (const auto [name, version, result] : lookups) {
      if (!*result) *result = reinterpret_cast<void*>(table.address_of(name, version));
      is_done = is_done && *result;
    }
    return is_done;
  });
}

unwind::Module next_module_with(const char* name) {
  return first_after_probe([&](const auto& module) { return SymbolTable(module).address_of(name); });
}

void resolve_next() {
  // The process has no other thread yet, since pthread_create is a hook too. If the probe is loaded late,
  // this is its constructor, which holds the loader's lock.
  NextFunctions& next = resolved_next;
  next.probe = unwind::own_module();
  connection.is_late = comes_after_libc(next.probe.map);
  next.libc = first_after_probe(is_libc);
  look_up(next);
  const unwind::Module allocator = first_after_probe(
      [&](const auto& module) { return module.contains(reinterpret_cast<uintptr_t>(next.malloc)); });
  if (allocator.map != next.libc.map) next.allocator = allocator;
  if (next.is_glibc())
    next.usable_size =
        reinterpret_cast<decltype(next.usable_size)>(SymbolTable(allocator).address_of("malloc_usable_size"));
  find_operators();
  next.is_resolved.store(true, std::memory_order_release);

  if (connection.is_late) return;
  withdraw_unmatched_operators();
  if (!next.is_glibc()) return;
  const bool is_known_allocator = hook_entry_points();
  redirect_to_hooks(next.libc);
  if (is_known_allocator) redirect_to_hooks(next.allocator);
}

}  // namespace memtally::probe
