// Names the code addresses of one executable or library.
//
// Reads local files only, keeps no descriptor open, and reads no more than the addresses asked about need. An
// address that no function contains gets no name, rather than its neighbour's. One thread at a time.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "symbols/elf_file.hpp"

namespace memtally::symbols {

constexpr const char* kSystemDebugDirectory = "/usr/lib/debug";

struct Location {
  std::string function;  ///< Demangled, without the suffix of a compiler's clone.
  std::string file;      ///< Empty without debug information.
  uint32_t line = 0;     ///< 0 if unknown.
};

class ModuleSymbols {
 public:
  /// `build_id_hex` is that of the module as it was loaded, or empty if it has none. A file with another
  /// build id is not used.
  ModuleSymbols(ElfFile module, const std::string& build_id_hex,
                const std::string& debug_directory = kSystemDebugDirectory);
  /// For after the run. `debug_file` has the module's build id, and may be the whole module.
  ModuleSymbols(ElfFile debug_file, FindByBuildId find_elsewhere);
  ModuleSymbols(ModuleSymbols&&) noexcept;
  ModuleSymbols& operator=(ModuleSymbols&&) noexcept;
  ~ModuleSymbols();

  /// The function at an address and those inlined into it there, outermost first; empty if it has no name.
  /// `elf_address` is the run-time address less the load bias. For a return address, subtract one first.
  std::vector<Location> resolve(uint64_t elf_address);

  /// The function that the call which ends at `elf_address` names, if it is one with debug information. Its
  /// line is 0. A function that ends in a jump leaves no frame, and this is the only trace of it.
  std::optional<Location> callee_at(uint64_t elf_address);

  /// Why nothing can be named, such as "the file has changed since it was loaded"; else empty.
  const std::string& problem() const { return problem_; }

 private:
  struct Sources;
  std::unique_ptr<Sources> sources_;
  std::string problem_;
};

}  // namespace memtally::symbols
