// A loaded module's dynamic symbols, as the loader sees them. Nothing here allocates or takes a lock.
#pragma once

#include <link.h>

#include <span>

#include "unwind/module.hpp"

namespace memtally::probe {

std::span<const ElfW(Phdr)> program_headers(const unwind::Module& module);

class SymbolTable {
 public:
  explicit SymbolTable(const unwind::Module& module);

  /// Where the module defines `name`, or 0.
  uintptr_t address_of(const char* name) const;

  /// Keeps the table writable. Its changes steer later look-ups, and leave existing bindings alone. If the
  /// system forbids it, they do nothing.
  class Editor {
   public:
    explicit Editor(const SymbolTable& table);
    ~Editor();
    Editor(const Editor&) = delete;
    Editor& operator=(const Editor&) = delete;

    void redirect(const char* name, uintptr_t address) const { set_value(name, address - table_.bias_); }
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
  ElfW(Sym) * find(const char* name) const;

  unwind::Module module_;
  uintptr_t bias_ = 0;
  ElfW(Sym) * symbols_ = nullptr;
  const char* names_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
};

}  // namespace memtally::probe
