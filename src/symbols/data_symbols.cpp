#include "symbols/data_symbols.hpp"

namespace memtally::symbols {
namespace {

/// A RangeIndex takes a range that begins at 0 for discarded code, and the first thread-local variable is
/// there.
constexpr uint64_t kThreadLocalBase = 4096;

}  // namespace

DataSymbols::DataSymbols(const ElfFile& module, const ElfFile& debug_file) {
  const ElfFile& file = !module.section(".symtab") && debug_file.section(".symtab") ? debug_file : module;
  Elf_Scn* section = file.section(file.section(".symtab") ? ".symtab" : ".dynsym");
  GElf_Shdr header;
  if (!gelf_getshdr(section, &header)) return;
  Elf_Data* entries = elf_getdata(section, nullptr);
  std::vector<RangeIndex<const char*>::Range> variables, thread_locals;
  GElf_Sym entry;
  for (int index = 0; gelf_getsym(entries, index, &entry); ++index) {
    const int type = GELF_ST_TYPE(entry.st_info);
    if ((type != STT_OBJECT && type != STT_TLS) || entry.st_shndx == SHN_UNDEF) continue;
    const uint64_t begin = entry.st_value + (type == STT_TLS ? kThreadLocalBase : 0);
    (type == STT_TLS ? thread_locals : variables)
        .push_back({begin, begin + entry.st_size, elf_strptr(file.handle(), header.sh_link, entry.st_name)});
  }
  variables_ = RangeIndex<const char*>(std::move(variables));
  thread_locals_ = RangeIndex<const char*>(std::move(thread_locals));
}

const char* DataSymbols::variable_at(uint64_t elf_address) const {
  const char* const* name = variables_.find(elf_address);
  return name ? *name : nullptr;
}

const char* DataSymbols::thread_local_at(uint64_t offset) const {
  const char* const* name = thread_locals_.find(offset + kThreadLocalBase);
  return name ? *name : nullptr;
}

}  // namespace memtally::symbols
