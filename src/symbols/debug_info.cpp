#include "symbols/debug_info.hpp"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include <filesystem>
#include <unordered_set>

#include "symbols/debug_files.hpp"

namespace memtally::symbols {
namespace {

using DieRanges = std::vector<RangeIndex<Dwarf_Die>::Range>;

void add_ranges(Dwarf_Die die, DieRanges& ranges) {
  Dwarf_Addr base = 0, begin = 0, end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &begin, &end)) > 0;)
    ranges.push_back({begin, end, die});
}

void add_descendants(Dwarf_Die parent, int wanted_tag, bool (*enters)(int tag), DieRanges& ranges,
                     int depth) {
  for_each_child(parent, [&](Dwarf_Die child) {
    const int tag = dwarf_tag(&child);
    if (tag == wanted_tag) add_ranges(child, ranges);
    if (depth < kMaxDieDepth && enters(tag)) add_descendants(child, wanted_tag, enters, ranges, depth + 1);
  });
}

/// Indexes the entries below `parent` that have this tag, looking inside those that `enters` accepts.
RangeIndex<Dwarf_Die> index_descendants(Dwarf_Die parent, int wanted_tag, bool (*enters)(int tag)) {
  DieRanges ranges;
  add_descendants(parent, wanted_tag, enters, ranges, 0);
  return RangeIndex<Dwarf_Die>(std::move(ranges));
}

/// With -gsplit-dwarf, a unit's entries are in a .dwo file.
Dwarf_Die entries_of(Dwarf_Die unit) {
  uint8_t type = 0;
  Dwarf_Die split{};
  dwarf_cu_info(unit.cu, nullptr, &type, nullptr, &split, nullptr, nullptr, nullptr);
  return type == DW_UT_skeleton && split.addr ? split : unit;
}

std::optional<Dwarf_Word> number_of(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

const char* calling_file(Dwarf_Die unit, Dwarf_Die call) {
  Dwarf_Files* files = nullptr;
  const std::optional<Dwarf_Word> index = number_of(call, DW_AT_call_file);
  if (!index || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) return nullptr;
  return dwarf_filesrc(files, *index, nullptr, nullptr);
}

}  // namespace

DebugInfo::DebugInfo(const ElfFile& file, const std::string& debug_directory, Use use,
                     const FindByBuildId& find_elsewhere)
    : dwarf_(open(file, use)) {
  if (!dwarf_) return;
  const char* common_name = nullptr;
  const void* common_id = nullptr;
  const ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(dwarf_.get(), &common_name, &common_id);
  if (id_size > 0) {
    // Left to itself, libdw would keep a descriptor open and accept a file of another build.
    common_file_ = find_common_file(file, common_name, to_hex(common_id, id_size), debug_directory);
    if (!common_file_ && find_elsewhere) common_file_ = find_elsewhere(to_hex(common_id, id_size));
    common_ = open(common_file_, use);
    if (!common_) return;
    dwarf_setalt(dwarf_.get(), common_.get());
  }
  index_units();
}

DebugInfo::Session DebugInfo::open(const ElfFile& file, Use use) {
  if (!file) return nullptr;
  // libdw inflates every section that it knows at once, so hide the large ones that are of no use here.
  for (const char* unused : {".debug_loc", ".debug_loclists", ".debug_macro", ".debug_frame"}) {
    if (use == Use::variables && std::string_view(unused).starts_with(".debug_loc")) continue;
    Elf_Scn* section = file.section(unused);
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header)) continue;
    header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section, &header);
  }
  return Session(dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr));
}

// .debug_aranges is the quick way, but it lacks the units that Clang compiled.
void DebugInfo::index_units() {
  DieRanges ranges;
  std::unordered_set<const void*> listed;
  Dwarf_Die unit;
  Dwarf_Aranges* table = nullptr;
  size_t count = 0;
  if (dwarf_getaranges(dwarf_.get(), &table, &count) != 0) count = 0;
  for (size_t index = 0; index < count; ++index) {
    Dwarf_Addr begin = 0;
    Dwarf_Word length = 0;
    Dwarf_Off offset = 0;
    dwarf_getarangeinfo(dwarf_onearange(table, index), &begin, &length, &offset);
    if (!dwarf_offdie(dwarf_.get(), offset, &unit)) continue;
    ranges.push_back({begin, begin + length, unit});
    listed.insert(unit.addr);
  }
  uint8_t type = 0;
  for (Dwarf_CU* at = nullptr; dwarf_get_units(dwarf_.get(), at, &at, nullptr, &type, &unit, nullptr) == 0;)
    if ((type == DW_UT_compile || type == DW_UT_skeleton) && !listed.contains(unit.addr))
      add_ranges(unit, ranges);
  units_ = DieIndex(std::move(ranges));
}

const Dwarf_Die* DebugInfo::function_at(Dwarf_Die unit, uint64_t address) {
  auto& [outer, all] = functions_[unit.addr];
  if (!outer)
    outer = index_descendants(entries_of(unit), DW_TAG_subprogram,
                              [](int tag) { return tag == DW_TAG_namespace || tag == DW_TAG_module; });
  if (const Dwarf_Die* function = outer->find(address)) return function;
  if (!all) all = index_descendants(entries_of(unit), DW_TAG_subprogram, [](int) { return true; });
  return all->find(address);
}

std::optional<Dwarf_Die> DebugInfo::function_containing(uint64_t address) {
  const Dwarf_Die* unit = units_.find(address);
  const Dwarf_Die* function = unit ? function_at(*unit, address) : nullptr;
  return function ? std::optional(*function) : std::nullopt;
}

const Dwarf_Die* DebugInfo::inlined_call_at(Dwarf_Die caller, uint64_t address) {
  const auto [known, is_new] = inlined_calls_.try_emplace(caller.addr);
  if (is_new)
    known->second = index_descendants(caller, DW_TAG_inlined_subroutine, [](int tag) {
      return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
    });
  return known->second.find(address);
}

void DebugInfo::set_position(Location& location, Dwarf_Die unit, const char* file, uint64_t line) {
  if (!file) return;
  const auto [known, is_new] = paths_.try_emplace(file);
  if (is_new) {
    Dwarf_Attribute attribute;
    const char* directory = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
    // Distributions record a relative directory, which libdw has already put in front.
    const std::filesystem::path base = directory && directory[0] == '/' ? directory : "";
    known->second = (base / file).lexically_normal();
  }
  location.file = known->second;
  location.line = line;
}

std::vector<Location> DebugInfo::resolve(uint64_t address) {
  const Dwarf_Die* found = units_.find(address);
  if (!found) return {};
  Dwarf_Die unit = *found;

  std::vector<Location> chain(1);
  if (const Dwarf_Die* scope = function_at(unit, address)) {
    chain.back().function = names_.function(*scope);
    while ((scope = inlined_call_at(*scope, address))) {
      set_position(chain.back(), unit, calling_file(unit, *scope),
                   number_of(*scope, DW_AT_call_line).value_or(0));
      chain.push_back({names_.function(*scope)});
    }
  }
  int line = 0;
  if (Dwarf_Line* row = dwarf_getsrc_die(&unit, address); row && dwarf_lineno(row, &line) == 0)
    set_position(chain.back(), unit, dwarf_linesrc(row, nullptr, nullptr), line);
  return chain;
}

}  // namespace memtally::symbols
