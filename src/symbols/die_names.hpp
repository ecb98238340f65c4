// Names the functions that DWARF entries describe, and remembers the answers.
#pragma once

#include <elfutils/libdw.h>

#include <string>
#include <unordered_map>
#include <vector>

namespace memtally::symbols {

/// Deeper nesting, or a longer chain of references, is taken for a damaged file.
constexpr int kMaxDieDepth = 256;

template <class Visit>
void for_each_child(Dwarf_Die parent, Visit visit) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0; status = dwarf_siblingof(&child, &child))
    visit(child);
}

class DieNames {
 public:
  /// For a function or an inlined call of one. Empty if it has no name.
  const std::string& function(Dwarf_Die die);

 private:
  std::string scope_prefix(Dwarf_Die declaration);

  std::unordered_map<const void*, std::string> functions_;
  std::unordered_map<const void*, std::vector<Dwarf_Die>> children_;
};

}  // namespace memtally::symbols
