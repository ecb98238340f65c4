#include "symbols/module_symbols.hpp"

#include <optional>

#include "symbols/debug_files.hpp"
#include "symbols/debug_info.hpp"
#include "symbols/elf_file.hpp"
#include "symbols/symbol_table.hpp"

namespace memtally::symbols {

struct ModuleSymbols::Sources {
  std::string debug_directory;
  ElfFile module;
  ElfFile separate;
  std::optional<SymbolTable> table;
  std::optional<DebugInfo> debug;
};

ModuleSymbols::ModuleSymbols(ElfFile module, const std::string& build_id_hex,
                             const std::string& debug_directory) {
  std::string problem = module.problem();
  if (module && !build_id_hex.empty() && module.build_id() != build_id_hex) {
    problem = "the file has changed since it was loaded";
    module = {};
  }
  ElfFile separate;
  if (!module.has_dwarf())
    separate = find_debug_file(module, module ? module.build_id() : build_id_hex, debug_directory);
  if (module || separate)
    sources_ = std::make_unique<Sources>(Sources{debug_directory, std::move(module), std::move(separate)});
  else
    problem_ = problem;
}

ModuleSymbols::ModuleSymbols(ModuleSymbols&&) noexcept = default;
ModuleSymbols& ModuleSymbols::operator=(ModuleSymbols&&) noexcept = default;
ModuleSymbols::~ModuleSymbols() = default;

std::vector<Location> ModuleSymbols::resolve(uint64_t elf_address) {
  if (!sources_) return {};
  auto& [debug_directory, module, separate, table, debug] = *sources_;
  if (!table) table.emplace(module, separate);
  if (!debug) debug.emplace(separate ? separate : module, debug_directory);

  std::vector<Location> chain = debug->resolve(elf_address);
  // The symbol table knows a function's public alias, and the full signature of a static one.
  if (const std::string* name =
          table->function_at(elf_address, chain.empty() ? "" : chain.front().function)) {
    if (chain.empty()) chain.emplace_back();
    chain.front().function = *name;
  }
  std::erase_if(chain, [](const Location& location) { return location.function.empty(); });
  // The library's scopes are inlined into their callers, and are no part of the program.
  while (chain.size() > 1 && chain.back().file.ends_with("memtally/instrument.hpp")) chain.pop_back();
  return chain;
}

}  // namespace memtally::symbols
