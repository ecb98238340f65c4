#include "probe/imports/loaded_module.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace memtally::probe::imports {
namespace {

uintptr_t page_of(uintptr_t address) { return address - address % getpagesize(); }

/// Asks the loader, because the headers of a library from a wheel have often been moved.
bool is_sealed(uintptr_t page) {
  const auto seals = [](dl_phdr_info* info, size_t, void* wanted) -> int {
    return std::any_of(info->dlpi_phdr, info->dlpi_phdr + info->dlpi_phnum, [&](const auto& segment) {
      const uintptr_t begin = info->dlpi_addr + segment.p_vaddr, page = reinterpret_cast<uintptr_t>(wanted);
      return segment.p_type == PT_GNU_RELRO && page >= page_of(begin) &&
             page < page_of(begin + segment.p_memsz);
    });
  };
  return dl_iterate_phdr(seals, reinterpret_cast<void*>(page));
}

}  // namespace

LoadedModule::LoadedModule(const void* address)
    : extent_(unwind::find_module(address).value_or(unwind::Module{})), exports_(extent_) {
  if (!extent_.map) return;
  const auto value = [this](ElfW(Sxword) tag) -> uintptr_t {
    for (const auto* entry = extent_.map->l_ld; entry && entry->d_tag != DT_NULL; ++entry)
      if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
  };
  const auto table = [&](ElfW(Sxword) tag) {
    const uintptr_t stored = value(tag);
    return extent_.contains(stored) ? stored : stored + extent_.map->l_addr;
  };
  const auto relocations = [&](ElfW(Sxword) start, ElfW(Sxword) size) {
    return std::span(reinterpret_cast<const ElfW(Rela)*>(table(start)), value(size) / sizeof(ElfW(Rela)));
  };
  symbols_ = reinterpret_cast<const ElfW(Sym)*>(table(DT_SYMTAB));
  strings_ = reinterpret_cast<const char*>(table(DT_STRTAB));
  lazy_ = relocations(DT_JMPREL, DT_PLTRELSZ);
  eager_ = relocations(DT_RELA, DT_RELASZ);
  eager_ = eager_.subspan(std::min(value(DT_RELACOUNT), eager_.size()));  // Those name no symbol.
}

LoadedModule LoadedModule::executable() const {
  const link_map* map = extent_.map;
  while (map && map->l_prev) map = map->l_prev;
  return LoadedModule(map ? map->l_ld : nullptr);
}

void LoadedModule::rebind(void** slot, void* target) {
  const uintptr_t page = page_of(reinterpret_cast<uintptr_t>(slot));
  const bool was_sealed = is_sealed(page);
  // System calls, because the probe's own mprotect would record them.
  if (was_sealed && syscall(SYS_mprotect, page, getpagesize(), PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(slot, target, __ATOMIC_RELEASE);
  if (was_sealed) syscall(SYS_mprotect, page, getpagesize(), PROT_READ);
}

}  // namespace memtally::probe::imports
