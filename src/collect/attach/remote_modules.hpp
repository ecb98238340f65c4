// The modules of another process, read from its memory. Their files may have been replaced since it started.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/descriptor.hpp"
#include "collect/process/proc_files.hpp"

namespace memtally::collect {

class RemoteMemory {
 public:
  /// The kernel allows it to those who may trace the process. If it is not open, errno says why.
  explicit RemoteMemory(const ProcFiles& files);
  bool is_open() const { return static_cast<bool>(file_); }

  /// Zeroes stand for what cannot be read.
  std::string bytes(uint64_t address, size_t count) const;
  template <class T>
  T value(uint64_t address) const {
    T result{};
    bytes(address, sizeof result).copy(reinterpret_cast<char*>(&result), sizeof result);
    return result;
  }
  bool write(uint64_t address, std::string_view bytes) const;

 private:
  base::Descriptor file_;
};

class RemoteModule {
 public:
  enum class Role {
    program,    ///< Any code that is none of the others.
    libc,       ///< With libpthread and the kernel's vDSO.
    loader,     ///< With libdl.
    allocator,  ///< It defines malloc, and is not libc.
    probe,
  };

  /// `first` is the mapping of its ELF header.
  RemoteModule(const RemoteMemory& memory, const Mapping& first);

  /// Where it defines that symbol, or 0.
  uint64_t find(std::string_view name) const;
  /// Where the variants begin that it has chosen for this processor. In libc, those are memcpy and its kin.
  std::vector<uint64_t> chosen_variants() const;
  bool contains(uint64_t address) const { return address >= begin && address < end; }

  std::string path;  ///< Without " (deleted)".
  Role role = Role::program;
  uint64_t begin = 0;
  uint64_t end = 0;
  /// The bytes between the end of its code and the end of that page, which nothing uses.
  uint64_t spare_begin = 0;
  uint64_t spare_end = 0;

 private:
  const RemoteMemory* memory_;
  uint64_t bias_ = 0;
  uint64_t symbols_ = 0;
  uint64_t names_ = 0;
  uint64_t hashes_ = 0;
  uint64_t relocations_ = 0;
  uint64_t relocation_bytes_ = 0;
};

std::vector<RemoteModule> remote_modules(const RemoteMemory& memory, const std::vector<Mapping>& mappings);

}  // namespace memtally::collect
