#include "probe/runtime/imports/late_hooks.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "probe/hooks/heap/entry_points.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/loaded_module.hpp"
#include "probe/runtime/imports/patches.hpp"
#include "probe/runtime/next.hpp"
#include "unwind/module_list.hpp"

namespace memtally::probe::imports {
namespace {

constinit std::array<Redirection, 128> late_hook_room{};
constinit std::span<Redirection> late_hooks;

/// Pairs each function that the probe exports with the one that it stands for. The probe's own name is then
/// withdrawn, or a module might still bind to it after the probe has left.
void find_late_hooks() {
  const NextFunctions& next = resolved_next;
  const SymbolTable ours(next.probe);
  const SymbolTable::Editor editor(ours);
  size_t count = 0;
  for (size_t index = 1, end = ours.size(); index < end && count < late_hook_room.size(); ++index) {
    const char* name = ours.name_at(index);
    const uintptr_t hook = std::strncmp(name, "memtally_", 9) != 0 ? ours.address_of(name) : 0;
    const bool is_operator = std::strncmp(name, "_Z", 2) == 0;
    // The probe's other exports, such as those for a device's driver, have no namesake in libc. Before glibc
    // 2.34, two of its functions are in libraries of their own.
    const bool is_libcs = SymbolTable(next.libc).address_of(name) != 0 ||
                          std::strcmp(name, "pthread_create") == 0 || std::strcmp(name, "dlmopen") == 0;
    if (hook == 0 || !(is_operator || is_libcs)) continue;
    editor.withdraw(name);
    const unwind::Module module = next_module_with(name);
    // A C++ runtime's operators go on to malloc.
    if (module.map && (!is_operator || module.map == next.allocator.map))
      late_hook_room[count++] = {module.map, name, SymbolTable(module).address_of(name), hook};
  }
  late_hooks = std::span(late_hook_room).first(count);
  std::ranges::sort(late_hooks, {}, &Redirection::original);
}

void redirect_symbols() {
  for (std::span<Redirection> rest = late_hooks; !rest.empty();) {
    const link_map* const map = rest.front().module;
    const SymbolTable table(unwind::module_of(*map));
    const SymbolTable::Editor editor(table);
    for (; !rest.empty() && rest.front().module == map; rest = rest.subspan(1)) {
      // What an allocator leaves to libc is among the entry points, and has its hook already.
      const Redirection& each = rest.front();
      if (table.address_of(each.name) == each.original) editor.redirect(each.name, each.hook);
    }
  }
}

/// Several names may share one address.
void rebind_if_hooked(const LoadedModule& module, const LoadedModule::Import& import) {
  const uintptr_t value = id_of(*import.slot);
  for (auto each = std::ranges::lower_bound(late_hooks, value, {}, &Redirection::original);
       each != late_hooks.end() && each->original == value; ++each) {
    if (std::strcmp(each->name, import.symbol) == 0)
      return module.rebind(import.slot, reinterpret_cast<void*>(each->hook));
  }
}

/// From glibc 2.32 on, the loader calls the allocator through pointers that have no relocation. Its frees are
/// how the probe learns that a module is unloaded.
void rebind_loader(const LoadedModule& loader) {
  for (const auto& segment : loader.extent().segments) {
    if (segment.p_type != PT_GNU_RELRO) continue;
    const std::span words(reinterpret_cast<void**>(loader.extent().bias + segment.p_vaddr),
                          segment.p_memsz / sizeof(void*));
    for (void*& word : words) {
      for (const char* name : {"malloc", "calloc", "realloc", "free"})
        rebind_if_hooked(loader, {name, &word, false});
    }
  }
}

}  // namespace

void install_late_hooks() {
  if (late_hooks.empty()) find_late_hooks();
  hook_entry_points();
  redirect_symbols();
  for (const link_map* map = unwind::first_module(); map; map = map->l_next) {
    if (map == resolved_next.probe.map) continue;
    const LoadedModule module(unwind::module_of(*map));
    const auto rebind = [&](const LoadedModule::Import& import) { rebind_if_hooked(module, import); };
    module.for_each_import(rebind);
    // Through an allocator's __malloc_hook and its kin, libc passes on calls that are recorded already.
    if (map != resolved_next.allocator.map) module.for_each_pointer(rebind);
    if (module.find("_rtld_global")) rebind_loader(module);
  }
}

}  // namespace memtally::probe::imports
