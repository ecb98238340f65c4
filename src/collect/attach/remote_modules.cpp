#include "collect/attach/remote_modules.hpp"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "collect/rss/address_owners.hpp"

namespace memtally::collect {
namespace {

RemoteModule::Role role_of(const RemoteModule& module) {
  using Role = RemoteModule::Role;
  const std::string file = std::filesystem::path(module.path).filename();
  if (file == kProbeFileName) return Role::probe;
  if (file == "[vdso]" || file.starts_with("libpthread") || module.find("gnu_get_libc_version"))
    return Role::libc;
  if (file.starts_with("libdl.") || file.starts_with("libdl-") || module.find("_rtld_global"))
    return Role::loader;
  return module.find("malloc") ? Role::allocator : Role::program;
}

}  // namespace

RemoteMemory::RemoteMemory(const ProcFiles& files)
    : file_(open(files.path("mem").c_str(), O_RDWR | O_CLOEXEC)) {}

std::string RemoteMemory::bytes(uint64_t address, size_t count) const {
  std::string result(count, '\0');
  [[maybe_unused]] const ssize_t read = pread(file_.get(), result.data(), count, static_cast<off_t>(address));
  return result;
}

bool RemoteMemory::write(uint64_t address, std::string_view bytes) const {
  return pwrite(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address)) ==
         static_cast<ssize_t>(bytes.size());
}

RemoteModule::RemoteModule(const RemoteMemory& memory, const Mapping& first)
    : path(first.name), begin(first.begin), end(first.begin), memory_(&memory) {
  if (constexpr std::string_view kDeleted = " (deleted)"; path.ends_with(kDeleted))
    path.resize(path.size() - kDeleted.size());
  const auto header = memory.value<Elf64_Ehdr>(begin);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return;
  Elf64_Phdr dynamic{};
  for (size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = memory.value<Elf64_Phdr>(begin + header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_DYNAMIC) dynamic = segment;
    if (segment.p_type != PT_LOAD) continue;
    if (end == begin) bias_ = begin - page_floor(segment.p_vaddr);
    if (bias_ + segment.p_vaddr < spare_end) spare_end = spare_begin;
    end = bias_ + segment.p_vaddr + segment.p_memsz;
    if (!(segment.p_flags & PF_X)) continue;
    spare_begin = end;
    spare_end = page_ceiling(end);
  }
  constexpr size_t kMaxEntries = 1024;
  for (size_t index = 0; index < std::min(dynamic.p_memsz / sizeof(Elf64_Dyn), kMaxEntries); ++index) {
    const auto entry = memory.value<Elf64_Dyn>(bias_ + dynamic.p_vaddr + index * sizeof(Elf64_Dyn));
    // The loader relocates these in place, unless the section is read-only.
    const uint64_t address = contains(entry.d_un.d_ptr) ? entry.d_un.d_ptr : bias_ + entry.d_un.d_ptr;
    if (entry.d_tag == DT_SYMTAB) symbols_ = address;
    if (entry.d_tag == DT_STRTAB) names_ = address;
    if (entry.d_tag == DT_GNU_HASH) hashes_ = address;
    if (entry.d_tag == DT_JMPREL) relocations_ = address;
    if (entry.d_tag == DT_PLTRELSZ) relocation_bytes_ = entry.d_un.d_val;
  }
  role = role_of(*this);
}

uint64_t RemoteModule::find(std::string_view name) const {
  struct Table {
    uint32_t buckets, first_hashed, filter_words, shift;
  };
  const auto table = memory_->value<Table>(hashes_);
  if (table.buckets == 0) return 0;
  uint32_t hash = 5381;
  for (const char c : name) hash = hash * 33 + static_cast<unsigned char>(c);
  const uint64_t buckets = hashes_ + sizeof table + table.filter_words * sizeof(uint64_t);
  const uint64_t chains = buckets + table.buckets * sizeof(uint32_t);
  constexpr uint64_t kMaxChain = 4096;
  const uint64_t first = memory_->value<uint32_t>(buckets + hash % table.buckets * sizeof(uint32_t));
  for (uint64_t index = first; first != 0 && index < first + kMaxChain; ++index) {
    const auto symbol = memory_->value<Elf64_Sym>(symbols_ + index * sizeof(Elf64_Sym));
    if (symbol.st_shndx != SHN_UNDEF &&
        memory_->bytes(names_ + symbol.st_name, name.size() + 1) == std::string(name) + '\0')
      return bias_ + symbol.st_value;
    if (memory_->value<uint32_t>(chains + (index - table.first_hashed) * sizeof(uint32_t)) & 1) break;
  }
  return 0;
}

std::vector<uint64_t> RemoteModule::chosen_variants() const {
  constexpr uint64_t kMaxBytes = 4096 * sizeof(Elf64_Rela);
  std::vector<uint64_t> addresses;
  for (uint64_t offset = 0; offset < std::min(relocation_bytes_, kMaxBytes); offset += sizeof(Elf64_Rela)) {
    const auto relocation = memory_->value<Elf64_Rela>(relocations_ + offset);
    if (ELF64_R_TYPE(relocation.r_info) == R_X86_64_IRELATIVE)
      addresses.push_back(memory_->value<uint64_t>(bias_ + relocation.r_offset));
  }
  return addresses;
}

std::vector<RemoteModule> remote_modules(const RemoteMemory& memory, const std::vector<Mapping>& mappings) {
  std::vector<RemoteModule> modules;
  // A program may also map a library's file just to read it. A module has code after its header.
  const Mapping* header = nullptr;
  for (const Mapping& mapping : mappings) {
    if (mapping.offset == 0 && (mapping.is_file() || mapping.name == "[vdso]")) header = &mapping;
    if (!mapping.is_executable || !header || header->name != mapping.name ||
        mapping.name.starts_with("/dev/"))
      continue;
    modules.emplace_back(memory, *header);
    header = nullptr;
  }
  return modules;
}

}  // namespace memtally::collect
