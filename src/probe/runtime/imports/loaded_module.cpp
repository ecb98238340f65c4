#include "probe/runtime/imports/loaded_module.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "probe/runtime/imports/patches.hpp"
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

bool LoadedModule::can_rebind(void** slot) const {
  const auto address = reinterpret_cast<uintptr_t>(slot);
  const auto* segment = extent_.segment_at(address);
  return address % sizeof *slot == 0 && segment && (segment->p_flags & PF_W);
}

void LoadedModule::rebind(void** slot, void* target) const {
  void* const original = __atomic_load_n(slot, __ATOMIC_RELAXED);
  if (original != target && note_patch({extent_.map ? extent_.map->l_ld : nullptr, slot, original, target}))
    replace(slot, original, target);
}

void LoadedModule::replace(void** slot, void* expected, void* target) const {
  const uintptr_t page = page_of(reinterpret_cast<uintptr_t>(slot));
  const auto store = [&] {
    __atomic_compare_exchange_n(slot, &expected, target, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
  };
  if (!is_sealed(extent_, page)) return store();
  const ScopedUnsealing alone;
  if (wire::system_call(SYS_mprotect, page, getpagesize(), PROT_READ | PROT_WRITE) != 0) return;
  store();
  wire::system_call(SYS_mprotect, page, getpagesize(), PROT_READ);
}

bool LoadedModule::is_being_loaded() const {
  const auto relro = std::ranges::find(extent_.segments, PT_GNU_RELRO, &ElfW(Phdr)::p_type);
  if (relro == extent_.segments.end()) return false;
  const uintptr_t page = page_of(extent_.bias + relro->p_vaddr);
  // The loader seals that page last. This adds 0 to its first word, which fails if it is read-only.
  const ScopedUnsealing alone;
  uint32_t unused = 0;
  return is_sealed(extent_, page) && wire::system_call(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
                                                       FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

}  // namespace memtally::probe::imports
