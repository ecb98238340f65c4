// Tells the collector of modules as they turn up in stacks, and of their unloading.
//
// Neither dlopen nor dlclose is hooked. The loader frees a module's link_map while it still holds its lock,
// before any other module can take the addresses, and that is how an unloading is seen, libc's own included.
#pragma once

#include <span>

#include "unwind/walker.hpp"

namespace memtally::probe {

void report_modules(std::span<const unwind::Frame> frames, std::span<char> scratch);

/// `block` was watched as a link_map, and is being freed.
void on_module_freed(const void* block);

}  // namespace memtally::probe
