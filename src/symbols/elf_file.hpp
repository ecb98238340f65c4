// An ELF file mapped into memory, with its descriptor already closed.
#pragma once

#include <gelf.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace memtally::symbols {

std::string to_hex(const void* bytes, size_t count);

class ElfFile {
 public:
  /// No file: it has no sections and no build id.
  ElfFile() = default;
  explicit ElfFile(const std::string& path);

  explicit operator bool() const { return elf_ != nullptr; }
  /// Why it could not be opened.
  const std::string& problem() const { return problem_; }
  const std::string& path() const { return path_; }
  uint64_t modified_unix_ns() const { return modified_unix_ns_; }
  /// The mapping is private, so a change made through this handle never reaches the file.
  Elf* handle() const { return elf_.get(); }

  /// In lower-case hexadecimal; empty if it has none.
  std::string build_id() const;
  /// Null if there is no such section, or if it has no contents.
  Elf_Scn* section(std::string_view name) const;
  bool has_dwarf() const { return section(".debug_info") || section(".zdebug_info"); }

 private:
  struct Close {
    void operator()(Elf* elf) const { elf_end(elf); }
  };
  std::unique_ptr<Elf, Close> elf_;
  std::string path_;
  std::string problem_;
  uint64_t modified_unix_ns_ = 0;
};

using FindByBuildId = std::function<ElfFile(const std::string& build_id)>;

}  // namespace memtally::symbols
