// What a loaded module exports and imports, read from its dynamic section without the loader's help.
// Nothing here allocates or disturbs `dlerror`.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "probe/runtime/symbol_table.hpp"
#include "unwind/module.hpp"

namespace memtally::probe::imports {

class LoadedModule {
 public:
  /// The module that contains the address. If none does, it exports and imports nothing.
  explicit LoadedModule(const void* address);
  explicit LoadedModule(const unwind::Module& module);

  const unwind::Module& extent() const { return extent_; }
  LoadedModule executable() const;

  /// The address of a function or object that this module itself defines and exports, or null.
  void* find(const char* symbol) const { return reinterpret_cast<void*>(exports_.address_of(symbol)); }

  template <class T>
  bool find(const char* symbol, T*& address) const {
    address = reinterpret_cast<T*>(find(symbol));
    return address != nullptr;
  }

  const SymbolTable& exports() const { return exports_; }

  bool contains(const void* address) const { return extent_.contains(reinterpret_cast<uintptr_t>(address)); }

  /// A slot of the global offset table, through which the module calls a function.
  struct Import {
    const char* symbol;
    void** slot;
    bool may_be_lazy;  ///< Until its first call, such a slot points back into the module.
  };

  template <class Visit>
  void for_each_import(Visit visit) const {
    for (const auto relocations : {eager_, lazy_})
      for (const ElfW(Rela) & relocation : relocations)
        if (const auto type = ELF64_R_TYPE(relocation.r_info); type == kEagerSlot || type == kLazySlot)
          visit(Import{exports_.name_at(ELF64_R_SYM(relocation.r_info)),
                       reinterpret_cast<void**>(extent_.bias + relocation.r_offset), type == kLazySlot});
  }

  /// Visits the variables that start out as the address of a symbol, as in `void (*release)(void*) = free`.
  template <class Visit>
  void for_each_pointer(Visit visit) const {
    for (const ElfW(Rela) & relocation : eager_) {
      auto* const slot = reinterpret_cast<void**>(extent_.bias + relocation.r_offset);
      if (ELF64_R_TYPE(relocation.r_info) == kPointer && can_rebind(slot))
        visit(Import{exports_.name_at(ELF64_R_SYM(relocation.r_info)), slot, false});
    }
  }

  /// Whether its calls of that function go through a slot, and so can be rebound.
  bool imports(const char* symbol) const;

  /// Whether it is an aligned word of the module's data.
  bool can_rebind(void** slot) const;
  /// Points a slot at `target`, even if the loader has made its page read-only. A late probe undoes that when
  /// it leaves.
  void rebind(void** slot, void* target) const;
  /// The same without a record. Does nothing unless the slot holds `expected`.
  void replace(void** slot, void* expected, void* target) const;
  /// Whether another thread is still relocating the module, which must then be left alone.
  bool is_being_loaded() const;

 private:
#if defined(__aarch64__)
  static constexpr unsigned kEagerSlot = R_AARCH64_GLOB_DAT, kLazySlot = R_AARCH64_JUMP_SLOT,
                            kPointer = R_AARCH64_ABS64;
#else
  static constexpr unsigned kEagerSlot = R_X86_64_GLOB_DAT, kLazySlot = R_X86_64_JUMP_SLOT,
                            kPointer = R_X86_64_64;
#endif

  unwind::Module extent_;
  SymbolTable exports_;
  std::span<const ElfW(Rela)> eager_;
  std::span<const ElfW(Rela)> lazy_;
};

}  // namespace memtally::probe::imports
