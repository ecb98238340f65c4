#include "probe/runtime/imports/patches.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "probe/runtime/connection.hpp"
#include "probe/runtime/emit.hpp"
#include "probe/runtime/imports/loaded_module.hpp"
#include "probe/runtime/next.hpp"
#include "unwind/module_list.hpp"

namespace memtally::probe::imports {
namespace {

/// Only the part that is used becomes resident. A process with PyTorch has about 2,000 patches.
template <class Entry, size_t kCapacity>
struct Journal {
  std::array<Entry, kCapacity> entries;
  std::atomic<size_t> count;

  bool add(const Entry& entry) {
    const size_t index = count.fetch_add(1);
    if (index < kCapacity) entries[index] = entry;
    return index < kCapacity;
  }
  std::span<Entry> all() { return std::span(entries).first(std::min(count.load(), kCapacity)); }
};

constinit Journal<Patch, 1 << 16> patches{};
constinit Journal<Redirection, 512> redirections{};

void for_each_settled_module(auto visit) {
  for (const link_map* map = unwind::first_module(); map; map = map->l_next) {
    const LoadedModule module(unwind::module_of(*map));
    if (map != resolved_next.probe.map && !module.is_being_loaded()) visit(module);
  }
}

bool holds(const LoadedModule& module, const Patch& patch, const void* value) {
  return patch.module == module.extent().map->l_ld && module.can_rebind(patch.slot) && *patch.slot == value;
}

void restore_symbols() {
  for (std::span<Redirection> rest = redirections.all(); !rest.empty();) {
    const link_map* const map = rest.front().module;
    const SymbolTable table(unwind::module_of(*map));
    const SymbolTable::Editor editor(table);
    for (; !rest.empty() && rest.front().module == map; rest = rest.subspan(1))
      editor.restore(rest.front().name, rest.front().original);
  }
}

void restore_bindings(const LoadedModule& module) {
  const auto restore = [&](const LoadedModule::Import& import) {
    void* const value = *import.slot;
    if (!resolved_next.probe.contains(id_of(value))) return;
    const std::span<Redirection> all = redirections.all();
    if (const auto found = std::ranges::find(all, id_of(value), &Redirection::hook); found != all.end())
      module.replace(import.slot, value, reinterpret_cast<void*>(found->original));
  };
  module.for_each_import(restore);
  module.for_each_pointer(restore);
}

}  // namespace

bool note_patch(const Patch& patch) { return !connection.is_late || patches.add(patch); }

bool note_redirection(const Redirection& redirection) {
  return !connection.is_late || (redirection.original != 0 && redirections.add(redirection));
}

void undo_patches() {
  restore_symbols();
  for_each_settled_module([](const LoadedModule& module) {
    restore_bindings(module);
    const std::span<Patch> all = patches.all();
    std::for_each(all.rbegin(), all.rend(), [&](const Patch& patch) {
      if (holds(module, patch, patch.hook)) module.replace(patch.slot, patch.hook, patch.original);
    });
  });
  redirections.count.store(0);
}

void redo_patches_after(void (*patch)()) {
  const std::span<Patch> undone = patches.all();
  patch();
  for_each_settled_module([&](const LoadedModule& module) {
    for (const Patch& each : undone) {
      if (holds(module, each, each.original)) module.rebind(each.slot, each.hook);
    }
  });
  const std::span<Patch> fresh = patches.all().subspan(undone.size());
  if (!undone.empty()) std::ranges::copy(fresh, undone.begin());
  patches.count.store(fresh.size());
}

ScopedUnsealing::ScopedUnsealing() {
  if (!connection.is_late) return;
  // With signals blocked, whoever has the flag gives it back after two system calls.
  blocked_.emplace();
  while (image.is_patching.exchange(true)) wire::system_call(SYS_sched_yield);
}

ScopedUnsealing::~ScopedUnsealing() {
  if (blocked_) image.is_patching.store(false);
}

}  // namespace memtally::probe::imports
