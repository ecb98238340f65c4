#include "unwind/module.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "unwind/module_list.hpp"

// The linker defines this.
extern "C" const ElfW(Ehdr) __ehdr_start [[gnu::visibility("hidden")]];

namespace memtally::unwind {
namespace {

/// The members of a link_map that follow each other somewhere in its private part.
struct HeaderMembers {
  const ElfW(Phdr) * segments;
  ElfW(Addr) entry;
  ElfW(Half) count;
};

const HeaderMembers& members_at(const link_map& map, size_t offset) {
  return *reinterpret_cast<const HeaderMembers*>(reinterpret_cast<const char*>(&map) + offset);
}

const link_map* own_map() {
  const link_map* map = first_module();
  while (map && map->l_ld != _DYNAMIC) map = map->l_next;
  return map;
}

/// Where the loader keeps a module's program headers, or 0 if that could not be learnt.
///
/// They are not always next to the ELF header, since patchelf moves those of most libraries in wheels, and
/// the public way to ask for them takes a lock. The place differs between releases of glibc, so it is found
/// by looking for our own values in our own link_map.
size_t header_members_offset() {
  constexpr size_t kMaxOffset = 1000;
  static constinit std::atomic<size_t> known = SIZE_MAX;
  if (const size_t offset = known.load(std::memory_order_relaxed); offset != SIZE_MAX) return offset;
  const link_map* map = own_map();
  size_t found = 0;
  for (size_t offset = sizeof *map; map && !found && offset < kMaxOffset; offset += sizeof(void*)) {
    const HeaderMembers& members = members_at(*map, offset);
    if (members.count == __ehdr_start.e_phnum && members.entry - map->l_addr == __ehdr_start.e_entry)
      found = offset;
  }
  known.store(found, std::memory_order_relaxed);
  return found;
}

std::span<const ElfW(Phdr)> segments_of(const link_map& map) {
  if (const size_t offset = header_members_offset())
    return {members_at(map, offset).segments, members_at(map, offset).count};

  struct Search {
    const link_map& map;
    std::span<const ElfW(Phdr)> found;
  } search{map, {}};
  const auto visit = [](dl_phdr_info* info, size_t, void* data) -> int {
    auto& [wanted, found] = *static_cast<Search*>(data);
    if (info->dlpi_name == wanted.l_name) found = {info->dlpi_phdr, info->dlpi_phnum};
    return !found.empty();
  };
  dl_iterate_phdr(visit, &search);
  return search.found;
}

Module make_module(uintptr_t bias, std::span<const ElfW(Phdr)> segments, const link_map* map) {
  Module module{.begin = UINTPTR_MAX, .bias = bias, .segments = segments, .map = map};
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    module.begin = std::min(module.begin, bias + segment.p_vaddr);
    module.end = std::max(module.end, bias + segment.p_vaddr + segment.p_memsz);
  }
  module.begin = std::min(module.begin, module.end);
  return module;
}

}  // namespace

const ElfW(Phdr) * Module::segment_at(uintptr_t address, ElfW(Word) type) const {
  for (const auto& segment : segments) {
    if (segment.p_type == type && address - bias - segment.p_vaddr < segment.p_memsz) return &segment;
  }
  return nullptr;
}

size_t Module::readable_bytes(uintptr_t address) const {
  const auto* segment = segment_at(address);
  return segment && (segment->p_flags & PF_R) ? bias + segment->p_vaddr + segment->p_memsz - address : 0;
}

uintptr_t Module::eh_frame_hdr() const {
  const auto found = std::ranges::find(segments, PT_GNU_EH_FRAME, &ElfW(Phdr)::p_type);
  return found != segments.end() ? bias + found->p_vaddr : 0;
}

std::string_view Module::build_id() const {
  for (const auto& segment : segments) {
    uintptr_t position = bias + segment.p_vaddr;
    if (segment.p_type != PT_NOTE || readable_bytes(position) < segment.p_memsz) continue;
    const size_t alignment = segment.p_align == 8 ? 8 : 4;
    const auto aligned = [&](uintptr_t address) { return (address + alignment - 1) & -alignment; };
    for (const uintptr_t last = position + segment.p_memsz; position + sizeof(ElfW(Nhdr)) <= last;) {
      const auto* note = reinterpret_cast<const ElfW(Nhdr)*>(position);
      const uintptr_t contents = aligned(position + sizeof *note + note->n_namesz);
      position = aligned(contents + note->n_descsz);
      if (contents + note->n_descsz <= last && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
          std::memcmp(note + 1, ELF_NOTE_GNU, 4) == 0) {
        return {reinterpret_cast<const char*>(contents), note->n_descsz};
      }
    }
  }
  return {};
}

Module module_of(const link_map& map) { return make_module(map.l_addr, segments_of(map), &map); }

std::optional<Module> find_module(uintptr_t address) {
  const link_map* map = find_link_map(address);
  return map ? std::optional(module_of(*map)) : std::nullopt;
}

Module own_module() {
  if (const link_map* map = own_map()) return module_of(*map);
  const auto base = reinterpret_cast<uintptr_t>(&__ehdr_start);
  return make_module(base,
                     {reinterpret_cast<const ElfW(Phdr)*>(base + __ehdr_start.e_phoff), __ehdr_start.e_phnum},
                     nullptr);
}

}  // namespace memtally::unwind
