// Finds debug files by build id, among files of any name that the user has pointed at, and on the debuginfod
// servers that DEBUGINFOD_URLS names. Only `memtally symbolize` uses it: a recording never asks a server.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "symbols/elf_file.hpp"

namespace memtally::symbols {

class DebugStore {
 public:
  /// Each of `places` is a file, or a folder that is searched to any depth. Throws std::runtime_error if one
  /// cannot be read.
  explicit DebugStore(const std::vector<std::string>& places);

  /// No file if there is none with that build id that has debug information or a symbol table.
  ElfFile find(const std::string& build_id);

  /// The build id of each ELF file in the places, by its path. Empty for a file that has none.
  const std::map<std::string, std::string>& build_ids() const { return build_ids_; }
  /// What went wrong with the servers, each thing once. A file that they lack is no problem.
  const std::vector<std::string>& problems() const { return problems_; }

  static bool has_servers();

 private:
  ElfFile download(const std::string& build_id);
  void note_problem(const std::string& text);

  std::map<std::string, std::string> build_ids_;
  std::vector<std::string> problems_;
};

}  // namespace memtally::symbols
