// Which loaded module an address lies in.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>

namespace memtally::unwind {

struct Module {
  uintptr_t begin = 0;  ///< Its ELF header.
  uintptr_t end = 0;
  uintptr_t eh_frame_hdr = 0;  ///< 0 if it has none.
  const link_map* map = nullptr;

  bool contains(uintptr_t address) const { return address - begin < end - begin; }
};

/// Never allocates. From glibc 2.35 on it takes no lock either.
std::optional<Module> find_module(uintptr_t address);

inline std::optional<Module> find_module(const void* address) {
  return find_module(reinterpret_cast<uintptr_t>(address));
}

}  // namespace memtally::unwind
