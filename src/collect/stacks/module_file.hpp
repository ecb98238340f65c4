// The file of a module that a process has loaded, even if that process sees other files than memtally does.
#pragma once

#include <string>
#include <vector>

#include "capture/model/stack_model.hpp"
#include "symbols/elf_file.hpp"

namespace memtally::collect {

struct AddressRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// The name under which memtally finds the file that a process calls `path`. `root` is its /proc/PID/root,
/// which matters if it is in a chroot or another mount namespace.
std::string path_from_outside(const std::string& root, const std::string& path);

/// Call it while the process lives: the file stays readable even if it is deleted or unmounted afterwards.
symbols::ElfFile open_module(const capture::Module& module, const std::string& root);

/// Where its unwind tables lie, by the addresses in the file.
std::vector<AddressRange> unwind_tables_of(const symbols::ElfFile& file);

}  // namespace memtally::collect
