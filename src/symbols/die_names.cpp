#include "symbols/die_names.hpp"

#include <dwarf.h>

#include <algorithm>
#include <string_view>

#include "symbols/function_name.hpp"

namespace memtally::symbols {
namespace {

bool follow(Dwarf_Die& die, unsigned reference) {
  Dwarf_Attribute attribute;
  Dwarf_Die target;
  if (!dwarf_formref_die(dwarf_attr(&die, reference, &attribute), &target)) return false;
  die = target;
  return true;
}

Dwarf_Die declaration_of(Dwarf_Die die) {
  for (int step = 0; step < kMaxDieDepth; ++step)
    if (!follow(die, DW_AT_abstract_origin) && !follow(die, DW_AT_specification)) break;
  return die;
}

const char* inherited_text(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

}  // namespace

const std::string& DieNames::function(Dwarf_Die die) {
  Dwarf_Die declaration = declaration_of(die);
  const auto [known, is_new] = functions_.try_emplace(declaration.addr);
  std::string& result = known->second;
  if (!is_new) return result;

  const char* linkage = inherited_text(die, DW_AT_linkage_name);
  if (!linkage) linkage = inherited_text(die, DW_AT_MIPS_linkage_name);
  const char* name = dwarf_diename(&die);
  // In C, a linkage name is an assembler label such as "__GI_qsort", and the plain name is the better one.
  if (linkage && (!name || std::string_view(linkage).starts_with("_Z")))
    result = function_name(linkage);
  else if (name && !linkage && !dwarf_hasattr_integrate(&die, DW_AT_external))
    result = scope_prefix(declaration) + name;  // GCC gives no linkage name to what is private to a unit.
  else if (name)
    result = name;
  return result;
}

// An entry has no link to its parent, but entries lie in depth-first order: at each level, the ancestor is
// the last child that starts before it.
std::string DieNames::scope_prefix(Dwarf_Die declaration) {
  std::string prefix;
  Dwarf_Die scope;
  if (!dwarf_diecu(&declaration, &scope, nullptr, nullptr)) return prefix;
  for (int depth = 0; depth < kMaxDieDepth; ++depth) {
    const auto [known, is_new] = children_.try_emplace(scope.addr);
    std::vector<Dwarf_Die>& children = known->second;
    if (is_new) for_each_child(scope, [&](const Dwarf_Die& child) { children.push_back(child); });
    const auto after = std::partition_point(children.begin(), children.end(), [&](const Dwarf_Die& child) {
      return child.addr <= declaration.addr;
    });
    if (after == children.begin() || after[-1].addr == declaration.addr) break;
    scope = after[-1];

    const int tag = dwarf_tag(&scope);
    if (tag == DW_TAG_subprogram)
      prefix = function(scope) + "::";
    else if (const char* name = dwarf_diename(&scope))
      prefix.append(name).append("::");
    else if (tag != DW_TAG_lexical_block)
      prefix += tag == DW_TAG_namespace ? "(anonymous namespace)::" : "{unnamed type}::";
  }
  return prefix;
}

}  // namespace memtally::symbols
