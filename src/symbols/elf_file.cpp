#include "symbols/elf_file.hpp"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace memtally::symbols {

std::string to_hex(const void* bytes, size_t count) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : std::string_view(static_cast<const char*>(bytes), count))
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

ElfFile::ElfFile(const std::string& path) : path_(path) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  // O_NONBLOCK: by now the path could name a pipe.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    problem_ = errno == ENOENT ? "the file is gone"
                               : "the file cannot be read: " + std::generic_category().message(errno);
    return;
  }
  if (struct stat about{}; fstat(descriptor, &about) == 0) {
    modified_unix_ns_ = static_cast<uint64_t>(about.st_mtim.tv_sec) * 1'000'000'000 +
                        static_cast<uint64_t>(about.st_mtim.tv_nsec);
  }
  elf_.reset(elf_begin(descriptor, ELF_C_READ_MMAP_PRIVATE, nullptr));
  if (elf_kind(handle()) != ELF_K_ELF || elf_cntl(handle(), ELF_C_FDREAD) != 0) {
    elf_.reset();
    problem_ = "the file is not an executable or a library";
  }
  close(descriptor);
}

std::string ElfFile::build_id() const {
  const void* bytes = nullptr;
  const ssize_t count = elf_ ? dwelf_elf_gnu_build_id(handle(), &bytes) : 0;
  return count > 0 ? to_hex(bytes, count) : "";
}

Elf_Scn* ElfFile::section(std::string_view name) const {
  size_t names = 0;
  if (elf_getshdrstrndx(handle(), &names) != 0) return nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(handle(), section));) {
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS) continue;
    const char* found = elf_strptr(handle(), names, header.sh_name);
    if (found && found == name) return section;
  }
  return nullptr;
}

}  // namespace memtally::symbols
