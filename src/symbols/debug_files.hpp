// Looks for separate debug files on this machine, where GDB would. A candidate counts only if its build id or
// its checksum proves that it belongs to the module.
#pragma once

#include <string>

#include "symbols/elf_file.hpp"

namespace memtally::symbols {

/// By build id, then by the `.gnu_debuglink` of `module`, which may be no file.
ElfFile find_debug_file(const ElfFile& module, const std::string& build_id,
                        const std::string& debug_directory);

/// The file into which `dwz` moved what `debug_file` has in common with others.
ElfFile find_common_file(const ElfFile& debug_file, const char* name, const std::string& build_id,
                         const std::string& debug_directory);

}  // namespace memtally::symbols
