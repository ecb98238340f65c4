#include "collect/stacks/inner_allocator.hpp"

#include <cstring>

namespace memtally::collect {

InnerAllocators find_inner_allocators(const symbols::ElfFile& file) {
  GElf_Shdr header{};
  size_t file_bytes = 0;
  Elf_Scn* section = file.section(".rodata");
  if (!section || !gelf_getshdr(section, &header)) return {};
  const char* contents = elf_rawfile(file.handle(), &file_bytes);
  if (!contents || header.sh_offset > file_bytes || header.sh_size > file_bytes - header.sh_offset) return {};

  const auto has = [&](std::string_view text) {
    return memmem(contents + header.sh_offset, header.sh_size, text.data(), text.size()) != nullptr;
  };
  return {has("PYTHONMALLOC: unknown allocator"), has("mimalloc: warning: ")      ? "mimalloc"
                                                  : has("<jemalloc>: ")           ? "jemalloc"
                                                  : has("tcmalloc: large alloc ") ? "tcmalloc"
                                                                                  : ""};
}

}  // namespace memtally::collect
