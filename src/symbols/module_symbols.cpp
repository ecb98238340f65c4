#include "symbols/module_symbols.hpp"

#include <cstring>
#include <optional>

#include "symbols/debug_files.hpp"
#include "symbols/debug_info.hpp"
#include "symbols/elf_file.hpp"
#include "symbols/symbol_table.hpp"

namespace memtally::symbols {

namespace {

/// Where a direct call whose last byte is at `address` leads.
std::optional<uint64_t> call_target(const ElfFile& module, uint64_t address) {
  Elf_Scn* text = module.section(".text");
  GElf_Shdr header{};
  const Elf_Data* code = text && gelf_getshdr(text, &header) ? elf_rawdata(text, nullptr) : nullptr;
  const uint64_t offset = address - header.sh_addr;
  if (!code || offset < 4 || offset >= code->d_size) return {};
  const auto* last = static_cast<const uint8_t*>(code->d_buf) + offset;
  int32_t word = 0;
  std::memcpy(&word, last - 3, sizeof word);
#if defined(__x86_64__)
  if (last[-4] == 0xe8) return address + 1 + word;
#elif defined(__aarch64__)
  if (static_cast<uint32_t>(word) >> 26 == 0x25) return address - 3 + int64_t{word << 6 >> 6} * 4;
#endif
  return {};
}

}  // namespace

struct ModuleSymbols::Sources {
  std::string debug_directory;
  ElfFile module;
  ElfFile separate;
  std::optional<SymbolTable> table;
  std::optional<DebugInfo> debug;
  FindByBuildId find_elsewhere;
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

ModuleSymbols::ModuleSymbols(ElfFile debug_file, FindByBuildId find_elsewhere)
    : sources_(std::make_unique<Sources>(Sources{.debug_directory = kSystemDebugDirectory,
                                                 .module = std::move(debug_file),
                                                 .find_elsewhere = std::move(find_elsewhere)})) {}

ModuleSymbols::ModuleSymbols(ModuleSymbols&&) noexcept = default;
ModuleSymbols& ModuleSymbols::operator=(ModuleSymbols&&) noexcept = default;
ModuleSymbols::~ModuleSymbols() = default;

std::vector<Location> ModuleSymbols::resolve(uint64_t elf_address) {
  if (!sources_) return {};
  auto& [debug_directory, module, separate, table, debug, find_elsewhere] = *sources_;
  if (!table) table.emplace(module, separate);
  if (!debug)
    debug.emplace(separate ? separate : module, debug_directory, DebugInfo::Use::lines, find_elsewhere);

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

std::optional<Location> ModuleSymbols::callee_at(uint64_t elf_address) {
  const auto target = sources_ ? call_target(sources_->module, elf_address) : std::nullopt;
  if (!target || !sources_->module.has_dwarf()) return {};
  const std::vector<Location> chain = resolve(*target);
  if (chain.empty() || chain.front().file.empty()) return {};
  // The byte may have been part of another instruction, and then the target is not the start of a function.
  const std::vector<Location> before = resolve(*target - 1);
  if (!before.empty() && before.front().function == chain.front().function) return {};
  return Location{chain.front().function, chain.front().file};
}

}  // namespace memtally::symbols
