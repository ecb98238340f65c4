// Files, lines and inlined calls from DWARF.
//
// A unit's functions, and a function's inlined calls, are indexed when an address first falls inside it.
#pragma once

#include <elfutils/libdw.h>

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "symbols/die_names.hpp"
#include "symbols/elf_file.hpp"
#include "symbols/module_symbols.hpp"
#include "symbols/range_index.hpp"

namespace memtally::symbols {

class DebugInfo {
 public:
  enum class Use { lines, variables };

  /// The file must outlive this. It need not have any DWARF.
  /// `find_elsewhere` is asked for a file that `dwz` made, if that is not in the usual places.
  DebugInfo(const ElfFile& file, const std::string& debug_directory, Use use = Use::lines,
            const FindByBuildId& find_elsewhere = {});

  std::optional<Dwarf_Die> function_containing(uint64_t address);

  /// Outermost first; empty if no unit covers the address. A function that has no entry has an empty name.
  std::vector<Location> resolve(uint64_t address);

 private:
  using DieIndex = RangeIndex<Dwarf_Die>;
  struct Close {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };
  using Session = std::unique_ptr<Dwarf, Close>;
  struct Functions {
    std::optional<DieIndex> outer;  ///< Those at namespace level: nearly all, and quick to list.
    std::optional<DieIndex> all;
  };

  static Session open(const ElfFile& file, Use use);
  void index_units();
  const Dwarf_Die* function_at(Dwarf_Die unit, uint64_t address);
  const Dwarf_Die* inlined_call_at(Dwarf_Die caller, uint64_t address);
  void set_position(Location& location, Dwarf_Die unit, const char* file, uint64_t line);

  ElfFile common_file_;
  Session common_;
  Session dwarf_;
  DieIndex units_;
  DieNames names_;
  std::unordered_map<const void*, Functions> functions_;
  std::unordered_map<const void*, DieIndex> inlined_calls_;
  std::unordered_map<const char*, std::string> paths_;
};

}  // namespace memtally::symbols
