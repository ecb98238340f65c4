// A loaded module's dynamic symbols, as the loader sees them. Nothing here allocates or takes a lock.
#pragma once

#include <link.h>

#include <span>
#include <string_view>

#include "unwind/module.hpp"

namespace memtally::probe {

/// The value of an entry of the module's dynamic section, or 0.
uintptr_t dynamic_value(const unwind::Module& module, ElfW(Sxword) tag);
/// The same for an entry that is an address in the module.
uintptr_t dynamic_address(const unwind::Module& module, ElfW(Sxword) tag);

class SymbolTable {
 public:
  explicit SymbolTable(const unwind::Module& module);

  /// Where the module defines `name`, or 0. With a `version`, such as "GLIBC_2.3", it is the definition that
  /// a reference to that version binds to. Without, it is the default one.
  uintptr_t address_of(const char* name, const char* version = nullptr) const;
  /// One more than the highest index of a definition. It is slow.
  size_t size() const;
  /// Of any symbol in the table, defined or not.
  const char* name_at(size_t index) const { return names_ + symbols_[index].st_name; }

  /// The version of the default definition, or null.
  const char* version_of(const char* name) const;
  /// The code of a function whose name begins like this. It is slow.
  std::span<const char> function_starting_with(std::string_view prefix) const;

  /// Keeps the table writable. Its changes steer later look-ups, and leave existing bindings alone. If the
  /// system forbids it, they do nothing.
  class Editor {
   public:
    explicit Editor(const SymbolTable& table);
    ~Editor();
    Editor(const Editor&) = delete;
    Editor& operator=(const Editor&) = delete;

    /// `name` must stay valid, since a late probe undoes this when it leaves.
    void redirect(const char* name, uintptr_t address) const;
    void restore(const char* name, uintptr_t address) const {
      set_value(name, address - table_.module_.bias);
    }
    /// The loader passes over a symbol whose value is 0.
    void withdraw(const char* name) const { set_value(name, 0); }

   private:
    void set_value(const char* name, uintptr_t value) const;

    const SymbolTable& table_;
    uintptr_t segment_ = 0;
    size_t segment_bytes_ = 0;
    int protection_ = 0;
    bool is_writable_ = false;
  };

 private:
  ElfW(Sym) * find(const char* name, const char* version) const;
  const char* version_at(size_t index) const;
  bool matches(size_t index, const char* name, const char* version) const;

  unwind::Module module_;
  ElfW(Sym) * symbols_;
  const char* names_;
  const uint32_t* gnu_hash_;
  const uint32_t* sysv_hash_;
  const ElfW(Half) * version_indices_;
};

}  // namespace memtally::probe
