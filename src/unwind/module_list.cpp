#include "unwind/module_list.hpp"

#include <array>
#include <atomic>
#include <span>

#include "unwind/module.hpp"

namespace memtally::unwind {

/// The loader's dl_find_object, which older headers lack, with room to spare.
struct FoundObject {
  uint64_t flags;
  void* begin;
  void* end;
  const link_map* map;
  std::array<uint64_t, 12> rest;
};

/// Null before glibc 2.35. One build serves every release, so this is decided when it is loaded.
[[gnu::weak, gnu::visibility("default")]] int loader_find_object(uintptr_t address,
                                                                 FoundObject* found) asm("_dl_find_object");

/// Weak, so that the probe can be loaded into a program that uses musl.
[[gnu::weak, gnu::visibility("default")]] extern r_debug loader_state asm("_r_debug");

namespace {

struct ListedModule {
  std::atomic<const link_map*> map;  ///< Null for a vacant entry. Stored last.
  std::atomic<uintptr_t> begin;
  std::atomic<uintptr_t> end;
};

constinit std::array<ListedModule, 4096> listed_modules{};
constinit std::atomic<size_t> listed_count;
/// The last module of the loader's list when it was copied. Null if there is no complete copy.
constinit std::atomic<const link_map*> last_listed;
constinit std::atomic<void (*)(const link_map&)> watch_listed;

std::span<ListedModule> listed() { return std::span(listed_modules).first(listed_count.load()); }

/// False if there is no room.
bool add_to_list(const link_map& map) {
  ListedModule* vacant = nullptr;
  for (ListedModule& entry : listed()) {
    if (entry.map.load() == &map) return true;
    if (!entry.map.load()) vacant = &entry;
  }
  if (!vacant && listed_count.load() == listed_modules.size()) return false;
  if (!vacant) vacant = &listed_modules[listed_count.fetch_add(1)];
  const Module module = module_of(map);
  vacant->begin.store(module.begin);
  vacant->end.store(module.end);
  vacant->map.store(&map);
  watch_listed.load()(map);
  return true;
}

/// Calls `work` once, while the loader's list cannot change.
template <class Work>
void with_list_locked(Work work) {
  const auto visit = [](dl_phdr_info*, size_t, void* data) {
    (*static_cast<Work*>(data))();
    return 1;
  };
  dl_iterate_phdr(visit, &work);
}

void update_list() {
  with_list_locked([] {
    const link_map* last = last_listed.load();
    for (const link_map* map = last ? last->l_next : first_module(); map; last = map, map = map->l_next) {
      if (!add_to_list(*map)) return last_listed.store(nullptr);
    }
    last_listed.store(last);
  });
}

const link_map* search_list(uintptr_t address) {
  for (const ListedModule& entry : listed()) {
    if (address < entry.begin.load() || address >= entry.end.load()) continue;
    // The kernel leaves the gaps between the loader's segments unmapped, and a small library may lie in one.
    if (const link_map* map = entry.map.load(); map && module_of(*map).segment_at(address)) return map;
  }
  return nullptr;
}

const link_map* search_loader(uintptr_t address) {
  const link_map* map = nullptr;
  with_list_locked([&] {
    for (map = first_module(); map && !module_of(*map).segment_at(address);) map = map->l_next;
  });
  return map;
}

}  // namespace

const link_map* first_module() { return &loader_state ? loader_state.r_map : nullptr; }

bool is_list_changing() { return &loader_state && loader_state.r_state != r_debug::RT_CONSISTENT; }

const link_map* find_link_map(uintptr_t address) {
  if (loader_find_object) {
    FoundObject found;
    return loader_find_object(address, &found) == 0 ? found.map : nullptr;
  }
  if (const link_map* map = search_list(address)) return map;
  const link_map* last = last_listed.load();
  if (!last) return search_loader(address);
  if (last->l_next) update_list();
  return search_list(address);
}

void list_modules(void (*watch)(const link_map&)) {
  if (loader_find_object) return;
  watch_listed.store(watch);
  update_list();
}

void unlist_all_modules() {
  last_listed.store(nullptr);
  for (ListedModule& entry : listed()) entry.map.store(nullptr);
}

void unlist_module(const void* map) {
  for (ListedModule& entry : listed()) {
    if (entry.map.load() == map) entry.map.store(nullptr);
  }
  // The loader has taken it out of its list by now.
  if (last_listed.load() != map) return;
  last_listed.store(nullptr);
  update_list();
}

}  // namespace memtally::unwind
