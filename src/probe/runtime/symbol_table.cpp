#include "probe/runtime/symbol_table.hpp"

#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "probe/runtime/imports/patches.hpp"
#include "wire/system_call.hpp"

namespace memtally::probe {
namespace {

/// In a symbol's version index: it is not the default definition.
constexpr ElfW(Half) kHiddenVersion = 0x8000;

/// Each `find_in_bucket` gives the first symbol index in a bucket for which `test` is true, or 0.
struct GnuHashTable {
  const uint32_t* words;

  uint32_t bucket_count() const { return words[0]; }
  static uint32_t hash(const char* name) {
    uint32_t hash = 5381;
    for (; *name; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
    return hash;
  }
  uint32_t find_in_bucket(uint32_t bucket, auto test) const {
    const uint32_t first_hashed = words[1];
    const uint32_t* buckets = words + 4 + words[2] * (sizeof(ElfW(Addr)) / sizeof(uint32_t));
    const uint32_t* chain = buckets + bucket_count();
    for (uint32_t index = buckets[bucket]; index != 0; ++index) {
      if (test(index)) return index;
      if (chain[index - first_hashed] & 1) break;
    }
    return 0;
  }
};

struct SysvHashTable {
  const uint32_t* words;

  uint32_t bucket_count() const { return words[0]; }
  static uint32_t hash(const char* name) {
    uint32_t hash = 0;
    for (; *name; ++name) {
      hash = (hash << 4) + static_cast<unsigned char>(*name);
      hash ^= hash >> 24 & 0xf0;
    }
    return hash & 0x0fffffff;
  }
  uint32_t find_in_bucket(uint32_t bucket, auto test) const {
    const uint32_t* chain = words + 2 + bucket_count();
    uint32_t index = words[2 + bucket];
    while (index != 0 && !test(index)) index = chain[index];
    return index;
  }
};

/// Calls `search` with whichever table the module has.
uint32_t search_table(const uint32_t* gnu_hash, const uint32_t* sysv_hash, auto search) {
  if (gnu_hash) return gnu_hash[0] != 0 ? search(GnuHashTable{gnu_hash}) : 0;
  return sysv_hash && sysv_hash[0] != 0 ? search(SysvHashTable{sysv_hash}) : 0;
}

}  // namespace

uintptr_t dynamic_value(const unwind::Module& module, ElfW(Sxword) tag) {
  const auto segment = std::ranges::find(module.segments, PT_DYNAMIC, &ElfW(Phdr)::p_type);
  if (segment == module.segments.end()) return 0;
  for (auto* entry = reinterpret_cast<const ElfW(Dyn)*>(module.bias + segment->p_vaddr);
       entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

uintptr_t dynamic_address(const unwind::Module& module, ElfW(Sxword) tag) {
  // The loader relocates some of these in place, unless the section is read-only.
  const uintptr_t stored = dynamic_value(module, tag);
  if (stored == 0 || module.readable_bytes(stored) > 0) return stored;
  return module.readable_bytes(stored + module.bias) > 0 ? stored + module.bias : 0;
}

SymbolTable::SymbolTable(const unwind::Module& module)
    : module_(module),
      symbols_(reinterpret_cast<ElfW(Sym) *>(dynamic_address(module, DT_SYMTAB))),
      names_(reinterpret_cast<const char*>(dynamic_address(module, DT_STRTAB))),
      gnu_hash_(reinterpret_cast<const uint32_t*>(dynamic_address(module, DT_GNU_HASH))),
      sysv_hash_(gnu_hash_ ? nullptr : reinterpret_cast<const uint32_t*>(dynamic_address(module, DT_HASH))),
      version_indices_(reinterpret_cast<const ElfW(Half) *>(dynamic_address(module, DT_VERSYM))) {
  if (!symbols_ || !names_) gnu_hash_ = sysv_hash_ = nullptr;
}

const char* SymbolTable::version_at(size_t index) const {
  const ElfW(Half) wanted = version_indices_ ? version_indices_[index] & ~kHiddenVersion : VER_NDX_GLOBAL;
  for (uintptr_t at = wanted > VER_NDX_GLOBAL ? dynamic_address(module_, DT_VERDEF) : 0; at != 0;) {
    const auto& definition = *reinterpret_cast<const ElfW(Verdef)*>(at);
    if (definition.vd_ndx == wanted)
      return names_ + reinterpret_cast<const ElfW(Verdaux)*>(at + definition.vd_aux)->vda_name;
    at = definition.vd_next != 0 ? at + definition.vd_next : 0;
  }
  return nullptr;
}

bool SymbolTable::matches(size_t index, const char* name, const char* version) const {
  const ElfW(Sym)& symbol = symbols_[index];
  if (symbol.st_shndx == SHN_UNDEF || symbol.st_value == 0 || std::strcmp(names_ + symbol.st_name, name) != 0)
    return false;
  // A definition without a version serves a reference to any.
  const char* own_version = version ? version_at(index) : nullptr;
  if (own_version) return std::strcmp(own_version, version) == 0;
  return !version_indices_ || !(version_indices_[index] & kHiddenVersion);
}

ElfW(Sym) * SymbolTable::find(const char* name, const char* version) const {
  const uint32_t found = search_table(gnu_hash_, sysv_hash_, [&](auto table) {
    return table.find_in_bucket(table.hash(name) % table.bucket_count(),
                                [&](uint32_t index) { return matches(index, name, version); });
  });
  return found != 0 ? &symbols_[found] : nullptr;
}

uintptr_t SymbolTable::address_of(const char* name, const char* version) const {
  const ElfW(Sym)* symbol = find(name, version);
  if (!symbol) return 0;
  const uintptr_t address = module_.bias + symbol->st_value;
  if (ELF64_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC) return address;
  return reinterpret_cast<uintptr_t (*)(uint64_t, const void*)>(address)(getauxval(AT_HWCAP), nullptr);
}

size_t SymbolTable::size() const {
  return search_table(gnu_hash_, sysv_hash_, [&](auto table) {
    uint32_t end = 0;
    for (uint32_t bucket = 0; bucket < table.bucket_count(); ++bucket) {
      table.find_in_bucket(bucket, [&](uint32_t index) {
        end = std::max(end, index + 1);
        return false;
      });
    }
    return end;
  });
}

const char* SymbolTable::version_of(const char* name) const {
  const ElfW(Sym)* symbol = find(name, nullptr);
  return symbol ? version_at(symbol - symbols_) : nullptr;
}

std::span<const char> SymbolTable::function_starting_with(std::string_view prefix) const {
  const auto is_wanted = [&](uint32_t index) {
    return symbols_[index].st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbols_[index].st_info) == STT_FUNC &&
           std::strncmp(names_ + symbols_[index].st_name, prefix.data(), prefix.size()) == 0;
  };
  const uint32_t found = search_table(gnu_hash_, sysv_hash_, [&](auto table) {
    uint32_t index = 0;
    for (uint32_t bucket = 0; bucket < table.bucket_count() && index == 0; ++bucket)
      index = table.find_in_bucket(bucket, is_wanted);
    return index;
  });
  if (found == 0) return {};
  return {reinterpret_cast<const char*>(module_.bias + symbols_[found].st_value), symbols_[found].st_size};
}

SymbolTable::Editor::Editor(const SymbolTable& table) : table_(table) {
  const auto* segment = table.module_.segment_at(reinterpret_cast<uintptr_t>(table.symbols_));
  if (!segment) return;
  const uintptr_t begin = table.module_.bias + segment->p_vaddr;
  segment_ = begin - begin % getpagesize();
  segment_bytes_ = begin + segment->p_memsz - segment_;
  protection_ =
      PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
  is_writable_ = wire::system_call(SYS_mprotect, segment_, segment_bytes_, protection_ | PROT_WRITE) == 0;
}

SymbolTable::Editor::~Editor() {
  if (is_writable_) wire::system_call(SYS_mprotect, segment_, segment_bytes_, protection_);
}

void SymbolTable::Editor::redirect(const char* name, uintptr_t address) const {
  if (imports::note_redirection({table_.module_.map, name, table_.address_of(name), address}))
    set_value(name, address - table_.module_.bias);
}

void SymbolTable::Editor::set_value(const char* name, uintptr_t value) const {
  ElfW(Sym)* symbol = is_writable_ ? table_.find(name, nullptr) : nullptr;
  if (symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC) symbol->st_value = value;
}

}  // namespace memtally::probe
