// Which loaded module an address lies in, and which parts of that module can be read.
#pragma once

#include <link.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace memtally::unwind {

struct Module {
  /// All of its segments lie in this range. The gaps between them may be unmapped, so ask `readable_bytes`
  /// before reading anything.
  uintptr_t begin = 0;
  uintptr_t end = 0;
  uintptr_t bias = 0;  ///< What the loader added to the addresses in its file.
  std::span<const ElfW(Phdr)> segments;
  const link_map* map = nullptr;

  bool contains(uintptr_t address) const { return address - begin < end - begin; }

  /// The segment of that type which holds the address, or null.
  const ElfW(Phdr) * segment_at(uintptr_t address, ElfW(Word) type = PT_LOAD) const;
  /// How much can be read from that address on: the rest of its segment, or 0.
  size_t readable_bytes(uintptr_t address) const;
  /// 0 if it has no unwind tables.
  uintptr_t eh_frame_hdr() const;
  /// Raw bytes. Empty if it has none.
  std::string_view build_id() const;
};

/// Takes no lock and never allocates.
Module module_of(const link_map& map);

/// Never allocates. It takes the loader's lock only before glibc 2.35, and then unless `list_modules` has
/// been called.
std::optional<Module> find_module(uintptr_t address);

inline std::optional<Module> find_module(const void* address) {
  return find_module(reinterpret_cast<uintptr_t>(address));
}

/// The shared library that this code is linked into. It has no `map` unless the C library is glibc. Takes no
/// lock.
Module own_module();

}  // namespace memtally::unwind
