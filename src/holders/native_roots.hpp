// Where native code keeps pointers outside the heap: static variables, locals, stacks and registers.
#pragma once

#include <absl/container/node_hash_map.h>

#include "holders/edges.hpp"
#include "holders/scene.hpp"
#include "symbols/data_symbols.hpp"

namespace memtally::holders {

class NativeRoots {
 public:
  NativeRoots(const Scene& scene, Names& names) : scene_(scene), names_(names) {}

  /// The roots refer to this object, which reads a module's symbols only once a name is needed.
  void add_to(std::vector<Root>& roots);

 private:
  struct Symbols {
    explicit Symbols(const Module& module);
    symbols::ElfFile separate;
    symbols::DataSymbols table;
  };

  bool is_users(const Module& module) const;
  const symbols::DataSymbols& symbols_of(const Module& module);
  Variable variable_named(const char* symbol, std::string_view kind, const Module& module);
  void add_statics(const Region& region, std::vector<Root>& roots);
  void add_thread(const Thread& thread, std::vector<Root>& roots);
  void add_stack(const Region& region, std::vector<Root>& roots);

  const Scene& scene_;
  Names& names_;
  absl::node_hash_map<const Module*, Symbols> symbols_;
  absl::flat_hash_map<std::pair<const Module*, const void*>, Variable> variables_;
};

}  // namespace memtally::holders
