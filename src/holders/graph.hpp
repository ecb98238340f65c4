// The nodes of a scene, what each is, and which others it leads to.
#pragma once

#include <optional>

#include "holders/native_types.hpp"
#include "holders/python_edges.hpp"

namespace memtally::holders {

class Graph {
 public:
  struct Target {
    NodeId node;
    Evidence evidence;
  };
  struct Object {
    uint64_t address;
    const python::Type& type;
    uint64_t references;
    bool is_immortal;
  };

  /// Python's objects are plain blocks to it unless it knows the version.
  Graph(const Scene& scene, Names& names);

  const Scene& scene() const { return scene_; }
  NodeId size() const { return scene_.nodes.size(); }
  /// Null without Python.
  python::Memory* python() { return python_ ? &*python_ : nullptr; }

  bool is_object(NodeId node) const { return python_ && object_offsets_[node] != 0; }
  /// For a node that is one.
  Object object_in(NodeId node);
  /// What to call it in a path. None for a block of no known type.
  NameId type_of(NodeId node);

  void for_each_edge(NodeId node, EdgeVisitor visit);
  /// Nothing if the edge leads to no node, or cannot be a reference.
  std::optional<Target> target_of(const Edge& edge) const;

 private:
  /// It is free, but Python keeps it for reuse. Or it is being taken apart.
  static constexpr uint8_t kDead = 0x80;

  uint8_t find_object(const Node& node);
  std::optional<Target> target_beside(uint64_t address) const;

  const Scene& scene_;
  Names& names_;
  NativeTypes native_types_{scene_, names_};
  std::optional<python::Memory> python_;
  /// By node: where the object in it begins, plus one, and perhaps kDead.
  std::vector<uint8_t> object_offsets_;
  absl::flat_hash_map<std::pair<const python::Code*, NameId>, NameId> frame_types_;
};

bool knows_python(const wire::PythonFacts& facts);

}  // namespace memtally::holders
