// Gives each node to one path from one root.
//
// The search is breadth-first, and takes the best evidence first: it follows a weaker kind of edge only once
// nothing more can be reached by the stronger ones. At each strength, the user's variables come before those
// of libraries. A stale pointer therefore gets a node only if nothing else leads to it. Dominators would give
// exact answers on an exact graph, but one stale pointer takes a whole structure away from its holder there.
#pragma once

#include <deque>

#include "holders/graph.hpp"
#include "holders/path_tree.hpp"

namespace memtally::holders {

class Search {
 public:
  Search(Graph& graph, Names& names);

  /// `namespaces` are as in PythonRoots.
  void reach(std::vector<Root> roots, const std::vector<NodeId>& namespaces);
  /// Says of each node that is left why it is still there. Only for a scene that is not partial.
  void classify_unreached();

  const PathTree& paths() const { return paths_; }
  /// 0 if it has not been reached.
  StepId step_of(NodeId node) const { return steps_[node]; }
  /// Another of the user's roots that leads to more than half of the `bytes` of this one, or 0. A weak
  /// pointer looks like any other, so the root that came first may not be the one that keeps the memory.
  StepId other_way_to(StepId root, uint64_t bytes);

 private:
  struct Pass {
    Evidence evidence;
    bool is_users;
  };
  static constexpr std::array<Pass, 10> kPasses{{{Evidence::decoded, true},
                                                 {Evidence::object_word, true},
                                                 {Evidence::decoded, false},
                                                 {Evidence::object_word, false},
                                                 {Evidence::pointer, true},
                                                 {Evidence::pointer, false},
                                                 {Evidence::interior, true},
                                                 {Evidence::interior, false},
                                                 {Evidence::raw, true},
                                                 {Evidence::raw, false}}};
  static constexpr size_t kFirstNativePass = 4;
  static size_t pass_of(Evidence evidence, bool is_users);

  /// An edge from under one root to a node that another has.
  struct Crossing {
    StepId from_root;
    NodeId to;
  };

  void start_from(const Root& root);
  void claim(NodeId node, StepId parent, NameId name, Evidence evidence);
  void expand(NodeId node);
  void drain();
  void note_crossing(StepId from, const Graph::Target& target);
  bool is_stale(const Graph::Target& target);
  /// Counts the references to each node that is left from the others that are, or only from the objects among
  /// them.
  void count_references(bool from_objects_only);
  /// Makes a root of each node that is left and passes the test.
  void start_from_each(capture::HolderKind kind, std::string_view scope,
                       absl::FunctionRef<bool(NodeId)> test);

  Graph& graph_;
  Names& names_;
  PathTree paths_{names_};
  std::vector<StepId> steps_;
  /// By pass: the nodes that have edges for it to follow.
  std::array<std::deque<NodeId>, kPasses.size()> waiting_;
  size_t pass_ = 0;
  bool is_classifying_ = false;
  static constexpr uint8_t kMaxCount = 0x3f, kHasInterior = 0x40, kLeadsOn = 0x80;
  std::vector<uint8_t> references_;
  std::vector<Crossing> crossings_;
};

}  // namespace memtally::holders
