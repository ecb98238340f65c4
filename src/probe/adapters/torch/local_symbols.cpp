#include "probe/adapters/torch/local_symbols.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include "wire/system_call.hpp"

namespace memtally::probe::torch {
namespace {

/// Empty unless it lies within the file.
template <class T>
std::span<const T> part_of(std::span<const char> file, size_t offset, size_t count) {
  if (offset > file.size() || count > (file.size() - offset) / sizeof(T)) return {};
  return {reinterpret_cast<const T*>(file.data() + offset), count};
}

void search_file(std::span<const char> file, uintptr_t bias, std::span<LocalSymbol> wanted) {
  const auto header = part_of<ElfW(Ehdr)>(file, 0, 1);
  if (header.empty()) return;
  const auto sections = part_of<ElfW(Shdr)>(file, header[0].e_shoff, header[0].e_shnum);
  for (const ElfW(Shdr) & table : sections) {
    if (table.sh_type != SHT_SYMTAB || table.sh_link >= sections.size()) continue;
    const auto names =
        part_of<char>(file, sections[table.sh_link].sh_offset, sections[table.sh_link].sh_size);
    if (names.empty() || names.back() != 0) continue;
    for (const auto& symbol : part_of<ElfW(Sym)>(file, table.sh_offset, table.sh_size / sizeof(ElfW(Sym)))) {
      const std::string_view name = symbol.st_name < names.size() ? &names[symbol.st_name] : "";
      for (LocalSymbol& each : wanted) {
        if (symbol.st_value == 0 || !name.starts_with(each.prefix) || name.find(each.part) == name.npos ||
            name.find('.') != name.npos)
          continue;
        each.address = bias + symbol.st_value;
        each.bytes = symbol.st_size;
      }
    }
  }
}

}  // namespace

void find_local_symbols(const imports::LoadedModule& module, std::span<LocalSymbol> symbols) {
  using wire::system_call;
  const long file = system_call(SYS_openat, AT_FDCWD, module.extent().map->l_name, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  const long bytes = system_call(SYS_lseek, file, 0, SEEK_END);
  const long address = system_call(SYS_mmap, 0, bytes, PROT_READ, MAP_PRIVATE, file, 0);
  system_call(SYS_close, file);
  if (address < 0) return;
  search_file({reinterpret_cast<const char*>(address), static_cast<size_t>(bytes)}, module.extent().bias,
              symbols);
  system_call(SYS_munmap, address, bytes);
}

}  // namespace memtally::probe::torch
