#include "symbols/debug_files.hpp"

#include <elfutils/libdwelf.h>
#include <zlib.h>

#include <filesystem>

namespace memtally::symbols {
namespace {

ElfFile open_with_build_id(const std::string& path, const std::string& build_id) {
  ElfFile file(path);
  return file.build_id() == build_id ? std::move(file) : ElfFile();
}

ElfFile find_by_build_id(const std::string& build_id, const std::string& debug_directory) {
  if (build_id.size() <= 2) return {};
  return open_with_build_id(
      debug_directory + "/.build-id/" + build_id.substr(0, 2) + "/" + build_id.substr(2) + ".debug",
      build_id);
}

std::filesystem::path real_directory(const ElfFile& file) {
  std::error_code ignored;
  return std::filesystem::canonical(file.path(), ignored).parent_path();
}

uint32_t checksum(const ElfFile& file) {
  size_t size = 0;
  const char* bytes = elf_rawfile(file.handle(), &size);
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes), size);
}

}  // namespace

ElfFile find_debug_file(const ElfFile& module, const std::string& build_id,
                        const std::string& debug_directory) {
  if (ElfFile file = find_by_build_id(build_id, debug_directory)) return file;

  GElf_Word expected = 0;
  const char* name = module ? dwelf_elf_gnu_debuglink(module.handle(), &expected) : nullptr;
  if (!name) return {};
  const std::filesystem::path beside = real_directory(module);
  for (const auto& directory : {beside, beside / ".debug", debug_directory / beside.relative_path()}) {
    ElfFile file(directory / name);
    // The link may have the module's own name, and then the first candidate is the module.
    if (file.has_dwarf() && (build_id.empty() ? checksum(file) == expected : file.build_id() == build_id))
      return file;
  }
  return {};
}

ElfFile find_common_file(const ElfFile& debug_file, const char* name, const std::string& build_id,
                         const std::string& debug_directory) {
  if (ElfFile file = find_by_build_id(build_id, debug_directory)) return file;
  return open_with_build_id(real_directory(debug_file) / name, build_id);
}

}  // namespace memtally::symbols
