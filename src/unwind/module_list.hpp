// Finds an address in the loader's list of modules.
//
// From glibc 2.35 on, the loader answers that without a lock. Before, it takes a lock that stays taken for
// good in a child that was forked while another thread held it. So there, the probe keeps a copy of the list.
#pragma once

#include <link.h>

#include <cstdint>

namespace memtally::unwind {

/// The executable, or null if the C library is not glibc. Following `l_next` from here is safe while no other
/// thread can unload a module.
const link_map* first_module();

/// Whether the loader is in the middle of adding or removing a module. In a child that was forked just then,
/// that stays so for good, and the list may have a module that is no longer mapped.
bool is_list_changing();

/// Null if the address is in no module.
const link_map* find_link_map(uintptr_t address);

/// Starts the copy if this glibc needs one, or brings it up to date. `watch` is called for each new entry,
/// whose link_map must then be passed to `unlist_module` when the loader frees it.
void list_modules(void (*watch)(const link_map&));
void unlist_module(const void* map);
void unlist_all_modules();

}  // namespace memtally::unwind
