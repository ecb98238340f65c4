// Names the blocks that are not Python objects. A C++ object with virtual functions begins with a pointer
// into its class's table of them, and that table leads to the name of the class.
#pragma once

#include "holders/edges.hpp"
#include "holders/scene.hpp"

namespace memtally::holders {

class NativeTypes {
 public:
  NativeTypes(const Scene& scene, Names& names);

  /// None for a block of no known type, and for one that is only a library's plumbing.
  NameId type_of(const Node& node);

 private:
  std::string class_name(uint64_t virtual_table) const;

  const Scene& scene_;
  Names& names_;
  NameId buffer_;
  NameId mapping_;
  absl::flat_hash_map<uint64_t, NameId> by_table_;
};

/// What a path calls an object of that demangled class. Empty for none.
std::string step_for_class(std::string_view name);

}  // namespace memtally::holders
