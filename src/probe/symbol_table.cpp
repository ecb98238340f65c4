#include "probe/symbol_table.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>

namespace memtally::probe {

std::span<const ElfW(Phdr)> program_headers(const unwind::Module& module) {
  const auto* elf = reinterpret_cast<const ElfW(Ehdr)*>(module.begin);
  if (!elf || std::memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0) return {};
  // Tools such as patchelf can move the headers out of the first page, to where the file's offsets do not
  // hold.
  if (elf->e_phoff + elf->e_phnum * sizeof(ElfW(Phdr)) > static_cast<size_t>(getpagesize())) return {};
  return {reinterpret_cast<const ElfW(Phdr)*>(module.begin + elf->e_phoff), elf->e_phnum};
}

SymbolTable::SymbolTable(const unwind::Module& module) : module_(module) {
  if (!module.map) return;
  bias_ = module.map->l_addr;
  for (const ElfW(Dyn)* entry = module.map->l_ld; entry && entry->d_tag != DT_NULL; ++entry) {
    // The loader relocates these in place, unless the section is read-only.
    const uintptr_t address = entry->d_un.d_ptr + (module.contains(entry->d_un.d_ptr) ? 0 : bias_);
    if (entry->d_tag == DT_SYMTAB) symbols_ = reinterpret_cast<ElfW(Sym)*>(address);
    if (entry->d_tag == DT_STRTAB) names_ = reinterpret_cast<const char*>(address);
    if (entry->d_tag == DT_GNU_HASH) gnu_hash_ = reinterpret_cast<const uint32_t*>(address);
  }
}

ElfW(Sym) * SymbolTable::find(const char* name) const {
  if (!gnu_hash_ || gnu_hash_[0] == 0) return nullptr;
  uint32_t hash = 5381;
  for (const char* c = name; *c; ++c) hash = hash * 33 + static_cast<unsigned char>(*c);
  const uint32_t bucket_count = gnu_hash_[0];
  const uint32_t first_hashed = gnu_hash_[1];
  const uint32_t* buckets = gnu_hash_ + 4 + gnu_hash_[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
  const uint32_t* chain = buckets + bucket_count;
  for (uint32_t index = buckets[hash % bucket_count]; index != 0; ++index) {
    ElfW(Sym)& symbol = symbols_[index];
    if (symbol.st_shndx != SHN_UNDEF && std::strcmp(names_ + symbol.st_name, name) == 0) return &symbol;
    if (chain[index - first_hashed] & 1) break;
  }
  return nullptr;
}

uintptr_t SymbolTable::address_of(const char* name) const {
  const ElfW(Sym)* symbol = find(name);
  return symbol ? bias_ + symbol->st_value : 0;
}

SymbolTable::Editor::Editor(const SymbolTable& table) : table_(table) {
  for (const auto& header : program_headers(table.module_)) {
    const uintptr_t begin = table.bias_ + header.p_vaddr;
    if (header.p_type != PT_LOAD || reinterpret_cast<uintptr_t>(table.symbols_) - begin >= header.p_memsz)
      continue;
    segment_ = begin - begin % getpagesize();
    segment_bytes_ = begin + header.p_memsz - segment_;
    protection_ =
        PROT_READ | (header.p_flags & PF_W ? PROT_WRITE : 0) | (header.p_flags & PF_X ? PROT_EXEC : 0);
    is_writable_ = syscall(SYS_mprotect, segment_, segment_bytes_, protection_ | PROT_WRITE) == 0;
  }
}

SymbolTable::Editor::~Editor() {
  if (is_writable_) syscall(SYS_mprotect, segment_, segment_bytes_, protection_);
}

void SymbolTable::Editor::set_value(const char* name, uintptr_t value) const {
  ElfW(Sym)* symbol = is_writable_ ? table_.find(name) : nullptr;
  if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) symbol->st_value = value;
}

}  // namespace memtally::probe
