#include "collect/launch/executable.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <optional>
#include <vector>

#include "base/descriptor.hpp"
#include "collect/process/proc_files.hpp"

namespace memtally::collect {
namespace {

/// Nothing unless it is an ELF file; none if it is one for another word size.
std::optional<std::vector<ElfW(Phdr)>> read_segments(const std::string& path) {
  const base::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  ElfW(Ehdr) header{};
  if (pread(file.get(), &header, sizeof header, 0) != sizeof header ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    return {};
  }
  std::vector<ElfW(Phdr)> segments(header.e_ident[EI_CLASS] == ELFCLASS64 ? header.e_phnum : 0);
  const auto bytes = static_cast<ssize_t>(segments.size() * sizeof(ElfW(Phdr)));
  if (bytes > 0 && pread(file.get(), segments.data(), bytes, static_cast<off_t>(header.e_phoff)) != bytes)
    return {};
  return segments;
}

/// The path of the dynamic loader, which a program's PT_INTERP segment holds.
std::string read_loader(const std::string& path, const ElfW(Phdr) & segment) {
  const base::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string loader(std::min<size_t>(segment.p_filesz, PATH_MAX), '\0');
  if (pread(file.get(), loader.data(), loader.size(), static_cast<off_t>(segment.p_offset)) < 0) return "";
  return loader;
}

}  // namespace

std::string why_not_recordable(const std::string& path) {
  const auto segments = read_segments(path);
  if (!segments) return "";
  if (segments->empty()) return "it is a 32-bit program";
  const auto loader = std::ranges::find(*segments, PT_INTERP, &ElfW(Phdr)::p_type);
  if (loader == segments->end()) return "it is statically linked";
  if (read_loader(path, *loader).find("/ld-musl-") != std::string::npos)
    return "it is linked with musl, and recording needs glibc";
  struct stat file {};
  stat(path.c_str(), &file);
  if ((file.st_mode & S_ISUID) && file.st_uid != getuid()) return "it is setuid";
  if ((file.st_mode & S_ISGID) && file.st_gid != getgid()) return "it is setgid";
  return "";
}

uint64_t loaded_bytes(const std::string& path) {
  uint64_t begin = UINT64_MAX;
  uint64_t end = 0;
  for (const auto& segment : read_segments(path).value_or(std::vector<ElfW(Phdr)>{})) {
    if (segment.p_type != PT_LOAD) continue;
    begin = std::min<uint64_t>(begin, segment.p_vaddr);
    end = std::max<uint64_t>(end, segment.p_vaddr + segment.p_memsz);
  }
  return end > begin ? page_ceiling(end) - page_floor(begin) : 0;
}

}  // namespace memtally::collect
