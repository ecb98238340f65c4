#include "symbols/symbol_table.hpp"

#include <tuple>

#include "symbols/function_name.hpp"

namespace memtally::symbols {

SymbolTable::SymbolTable(const ElfFile& module, const ElfFile& debug_file) {
  if (!read(module, ".symtab") && !read(debug_file, ".symtab")) read(module, ".dynsym");
}

bool SymbolTable::read(const ElfFile& file, std::string_view section_name) {
  constexpr GElf_Versym kHiddenVersion = 0x8000;
  Elf_Scn* section = file.section(section_name);
  GElf_Shdr header;
  if (!gelf_getshdr(section, &header)) return false;
  Elf_Data* entries = elf_getdata(section, nullptr);
  Elf_Data* versions =
      section_name == ".dynsym" ? elf_getdata(file.section(".gnu.version"), nullptr) : nullptr;

  std::vector<RangeIndex<Symbol>::Range> ranges;
  GElf_Sym entry;
  for (int index = 0; gelf_getsym(entries, index, &entry); ++index) {
    if (GELF_ST_TYPE(entry.st_info) != STT_FUNC || entry.st_shndx == SHN_UNDEF) continue;
    const char* name = elf_strptr(file.handle(), header.sh_link, entry.st_name);
    if (!name) continue;
    GElf_Versym version = 0;
    gelf_getversym(versions, index, &version);
    ranges.push_back({entry.st_value,
                      entry.st_value + entry.st_size,
                      {name, GELF_ST_BIND(entry.st_info) == STB_LOCAL, (version & kHiddenVersion) != 0}});
  }
  if (ranges.empty()) return false;
  symbols_ = RangeIndex<Symbol>(std::move(ranges));
  return true;
}

const std::string& SymbolTable::name_of(const Symbol& symbol) {
  const auto [known, is_new] = names_.try_emplace(symbol.name);
  if (is_new) known->second = function_name(symbol.name);
  return known->second;
}

const std::string* SymbolTable::function_at(uint64_t address, std::string_view preferred) {
  // Lowest first. In a full table, "name@VERSION" is obsolete and "name@@VERSION" is current.
  const auto rank = [&](const Symbol& symbol) {
    const std::string_view name = symbol.name;
    const size_t at = name.find('@');
    const bool is_obsolete = symbol.is_obsolete || (at != name.npos && at == name.rfind('@'));
    return std::tuple(is_obsolete, name.find_first_not_of('_'), symbol.is_local,
                      !preferred.empty() && name_of(symbol) != preferred, name.substr(0, at).size(), name);
  };
  const RangeIndex<Symbol>::Range* best = nullptr;
  symbols_.search(address, [&](const RangeIndex<Symbol>::Range& range) {
    if (best && range.begin != best->begin) return true;
    if (!best || rank(range.value) < rank(best->value)) best = &range;
    return false;
  });
  return best ? &name_of(best->value) : nullptr;
}

}  // namespace memtally::symbols
