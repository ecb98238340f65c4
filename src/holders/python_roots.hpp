// The variables of a Python program: the globals of its modules, the locals of its running functions, and the
// attributes of its classes.
#pragma once

#include "holders/graph.hpp"

namespace memtally::holders {

struct PythonRoots {
  std::vector<Root> roots;  ///< Of two variables with the same value, the one that lives longer comes first.
  /// Modules, classes and their dicts. Every object leads to its class, and from there to all modules, so no
  /// path may go through these.
  std::vector<NodeId> namespaces;
};

PythonRoots find_python_roots(Graph& graph, Names& names);

}  // namespace memtally::holders
