#include "unwind/module.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <span>

namespace memtally::unwind {

#if __GLIBC_PREREQ(2, 35)

std::optional<Module> find_module(uintptr_t address) {
  dl_find_object found;
  if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return {};
  return Module{reinterpret_cast<uintptr_t>(found.dlfo_map_start),
                reinterpret_cast<uintptr_t>(found.dlfo_map_end),
                reinterpret_cast<uintptr_t>(found.dlfo_eh_frame), found.dlfo_link_map};
}

#else

std::optional<Module> find_module(uintptr_t address) {
  struct Search {
    uintptr_t address;
    std::optional<Module> found;
  } search{address, {}};
  const auto visit = [](dl_phdr_info* info, size_t, void* data) {
    auto& search = *static_cast<Search*>(data);
    Module module{.begin = UINTPTR_MAX};
    for (const auto& header : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      const uintptr_t start = info->dlpi_addr + header.p_vaddr;
      if (header.p_type == PT_GNU_EH_FRAME) module.eh_frame_hdr = start;
      if (header.p_type != PT_LOAD) continue;
      module.begin = std::min(module.begin, start);
      module.end = std::max(module.end, start + header.p_memsz);
    }
    if (!module.contains(search.address)) return 0;
    // The list cannot change while this callback runs.
    module.map = _r_debug.r_map;
    while (module.map && module.map->l_name != info->dlpi_name) module.map = module.map->l_next;
    if (module.map) search.found = module;
    return 1;
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

#endif

}  // namespace memtally::unwind
