#include "collect/stacks/module_file.hpp"

#include <filesystem>

namespace memtally::collect {

std::string path_from_outside(const std::string& root, const std::string& path) {
  const std::string inside = root + path;
  std::error_code error;
  // The plain name outlasts the process, and leads to the debug files that lie beside it.
  const bool differs = path.starts_with('/') && std::filesystem::exists(inside, error) &&
                       !std::filesystem::equivalent(inside, path, error);
  return differs ? inside : path;
}

symbols::ElfFile open_module(const capture::Module& module, const std::string& root) {
  symbols::ElfFile file(path_from_outside(root, module.path));
  // The process may have just ended, or have changed its root since it loaded the module.
  const bool is_another = !file || (!module.build_id.empty() && file.build_id() != module.build_id);
  return is_another && file.path() != module.path ? symbols::ElfFile(module.path) : std::move(file);
}

std::vector<AddressRange> unwind_tables_of(const symbols::ElfFile& file) {
  std::vector<AddressRange> tables;
  for (const char* name : {".eh_frame_hdr", ".eh_frame"}) {
    GElf_Shdr header{};
    if (Elf_Scn* section = file.section(name); section && gelf_getshdr(section, &header))
      tables.push_back({header.sh_addr, header.sh_addr + header.sh_size});
  }
  return tables;
}

}  // namespace memtally::collect
