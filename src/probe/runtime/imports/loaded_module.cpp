#include "probe/runtime/imports/loaded_module.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "unwind/module_list.hpp"
#include "wire/system_call.hpp"

namespace memtally::probe::imports {
namespace {

uintptr_t page_of(uintptr_t address) { return address - address % getpagesize(); }

/// Whether the loader has made the page read-only after relocating it.
bool is_sealed(const unwind::Module& module, uintptr_t page) {
  return std::ranges::any_of(module.segments, [&](const auto& segment) {
    const uintptr_t begin = module.bias + segment.p_vaddr;
    return segment.p_type == PT_GNU_RELRO && page >= page_of(begin) &&
           page < page_of(begin + segment.p_memsz);
  });
}

std::span<const ElfW(Rela)> relocations(const unwind::Module& module, ElfW(Sxword) start, ElfW(Sxword) size) {
  const uintptr_t address = dynamic_address(module, start);
  const size_t bytes = std::min(dynamic_value(module, size), module.readable_bytes(address));
  return {reinterpret_cast<const ElfW(Rela)*>(address), bytes / sizeof(ElfW(Rela))};
}

}  // namespace

LoadedModule::LoadedModule(const void* address)
    : LoadedModule(unwind::find_module(address).value_or(unwind::Module{})) {}

LoadedModule::LoadedModule(const unwind::Module& module)
    : extent_(module),
      exports_(module),
      eager_(relocations(module, DT_RELA, DT_RELASZ)),
      lazy_(relocations(module, DT_JMPREL, DT_PLTRELSZ)) {
  eager_ =
      eager_.subspan(std::min(dynamic_value(module, DT_RELACOUNT), eager_.size()));  // Those name no symbol.
}

LoadedModule LoadedModule::executable() const {
  return LoadedModule(unwind::module_of(*unwind::first_module()));
}

bool LoadedModule::imports(const char* symbol) const {
  bool is_imported = false;
  for_each_import(
      [&](const Import& import) { is_imported = is_imported || std::strcmp(import.symbol, symbol) == 0; });
  return is_imported;
}

void LoadedModule::rebind(void** slot, void* target) const {
  const uintptr_t page = page_of(reinterpret_cast<uintptr_t>(slot));
  const bool was_sealed = is_sealed(extent_, page);
  if (was_sealed && wire::system_call(SYS_mprotect, page, getpagesize(), PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(slot, target, __ATOMIC_RELEASE);
  if (was_sealed) wire::system_call(SYS_mprotect, page, getpagesize(), PROT_READ);
}

}  // namespace memtally::probe::imports
