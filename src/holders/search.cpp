#include "holders/search.hpp"

#include <absl/container/btree_map.h>

#include <algorithm>
#include <utility>

namespace memtally::holders {

using capture::HolderKind;

Search::Search(Graph& graph, Names& names) : graph_(graph), names_(names), steps_(graph.size()) {}

size_t Search::pass_of(Evidence evidence, bool is_users) {
  const auto matches = [&](const Pass& pass) {
    return pass.evidence == evidence && pass.is_users == is_users;
  };
  return std::ranges::find_if(kPasses, matches) - kPasses.begin();
}

// Every reference to an object is in its count. If other objects account for all of it, then a native word
// with its address is left over from earlier, or is borrowed. So is a doubtful word that points to an
// object's own buffer.
bool Search::is_stale(const Graph::Target& target) {
  if (is_classifying_ || target.evidence < Evidence::pointer || references_.empty()) return false;
  const uint64_t known = references_[target.node] & kMaxCount;
  if (!graph_.is_object(target.node)) return target.evidence >= Evidence::interior && known != 0;
  const uint64_t references = graph_.object_in(target.node).references;
  return references != 0 && references <= known;
}

void Search::claim(NodeId node, StepId parent, NameId name, Evidence evidence) {
  const bool is_possible = evidence >= Evidence::interior && !is_classifying_;
  steps_[node] = paths_.add_child(parent, name, graph_.type_of(node), is_possible);
  waiting_[pass_].push_back(node);
}

void Search::note_crossing(StepId from, const Graph::Target& target) {
  constexpr size_t kMaxCrossings = 1 << 20;
  const StepId root = paths_[from].root;
  if (target.evidence > Evidence::pointer || !paths_[from].is_users || paths_[root].name == NameId::none ||
      root == paths_[steps_[target.node]].root || crossings_.size() >= kMaxCrossings)
    return;
  crossings_.push_back({root, target.node});
}

void Search::expand(NodeId node) {
  const StepId step = steps_[node];
  const Pass pass = kPasses[pass_];
  std::optional<Evidence> postponed;
  graph_.for_each_edge(node, [&](const Edge& edge) {
    const std::optional<Graph::Target> target = graph_.target_of(edge);
    if (!target) return;
    if (steps_[target->node] != 0) {
      if (!edge.is_part) note_crossing(step, *target);
    } else if (edge.is_part) {
      steps_[target->node] = step;
    } else if (target->evidence > pass.evidence) {
      postponed = std::min(target->evidence, postponed.value_or(Evidence::raw));
    } else if (!is_stale(*target)) {
      claim(target->node, step, edge.name, target->evidence);
    }
  });
  // A library's Python object has its native parts close by. If it waited until the user's had had their
  // turn, a stale pointer deep in one of those could take them.
  if (postponed)
    waiting_[pass_of(*postponed, pass.is_users || *postponed == Evidence::pointer)].push_back(node);
}

void Search::drain() {
  for (std::deque<NodeId>& queue = waiting_[pass_]; !queue.empty(); queue.pop_front()) expand(queue.front());
}

void Search::start_from(const Root& root) {
  const Pass pass = kPasses[pass_];
  if (root.is_users != pass.is_users || root.evidence > pass.evidence) return;
  // A decoded root has its turn in one pass, and a word of a variable in one of two.
  if (root.evidence != pass.evidence &&
      (root.evidence != Evidence::pointer || pass.evidence != Evidence::interior))
    return;
  const auto follow = [&](uint64_t address, uint64_t value) {
    const std::optional<Graph::Target> target = graph_.target_of({value, root.evidence});
    if (!target || target->evidence != pass.evidence) return;
    // A region may have nodes in it, and those are no roots.
    if (root.evidence == Evidence::raw && graph_.scene().nodes.find(address)) return;
    const bool is_taken = steps_[target->node] != 0;
    if (is_taken ? !root.is_users : is_stale(*target)) return;
    const Variable variable = root.variable_at ? root.variable_at(address) : root.variable;
    const StepId step = paths_.add_root(HolderKind::held, variable, root.is_users);
    is_taken ? note_crossing(step, *target) : claim(target->node, step, {}, target->evidence);
  };
  if (root.value != 0) follow(0, root.value);
  graph_.scene().memory.for_each_address(root.begin, root.end, follow);
}

void Search::reach(std::vector<Root> roots, const std::vector<NodeId>& namespaces) {
  const StepId pythons =
      paths_.add_root(HolderKind::held, {names_.intern("Python's modules and classes")}, false);
  for (const NodeId node : namespaces) {
    steps_[node] = pythons;
    waiting_[pass_of(Evidence::decoded, false)].push_back(node);
  }
  std::ranges::stable_sort(roots, {}, &Root::stage);
  for (pass_ = 0; pass_ < kPasses.size(); ++pass_) {
    if (pass_ == kFirstNativePass && graph_.python()) count_references(true);
    uint32_t stage = 0;
    for (const Root& root : roots) {
      if (std::exchange(stage, root.stage) != root.stage) drain();
      start_from(root);
    }
    drain();
  }

  // What follows takes all that a node leads to at once.
  pass_ = kPasses.size() - 1;
  const auto is_kept_for_reuse = [&](NodeId node) {
    return graph_.is_object(node) && graph_.object_in(node).references == 0;
  };
  for (NodeId node = 0; graph_.python() && node < graph_.size(); ++node) {
    if (steps_[node] == 0 && is_kept_for_reuse(node))
      steps_[node] = paths_.add_root(HolderKind::held, {names_.intern("Python's free lists")}, false);
  }
  start_from_each(HolderKind::held, "Python's immortal objects",
                  [&](NodeId node) { return graph_.is_object(node) && graph_.object_in(node).is_immortal; });
  // A program may know a mapping by a fixed address, or by an offset.
  start_from_each(HolderKind::held, "memory outside the heap", [&](NodeId node) {
    return graph_.scene().nodes[node].flags & (Node::kMapping | Node::kInherited);
  });
}

void Search::count_references(bool from_objects_only) {
  references_.assign(graph_.size(), 0);
  for (NodeId node = 0; node < graph_.size(); ++node) {
    if (steps_[node] != 0) continue;
    if (from_objects_only && (!graph_.is_object(node) || graph_.object_in(node).references == 0)) continue;
    graph_.for_each_edge(node, [&](const Edge& edge) {
      const std::optional<Graph::Target> target = graph_.target_of(edge);
      if (!target || steps_[target->node] != 0 || target->evidence == Evidence::raw) return;
      // A block may point into itself, as a short std::string does. An object that does so holds a reference.
      if (target->node == node && (edge.is_part || !graph_.is_object(node))) return;
      uint8_t& references = references_[target->node];
      references_[node] |= kLeadsOn;
      if (target->evidence == Evidence::interior) {
        references |= kHasInterior;
      } else if ((references & kMaxCount) < kMaxCount) {
        ++references;
      }
    });
  }
}

void Search::start_from_each(HolderKind kind, std::string_view scope, absl::FunctionRef<bool(NodeId)> test) {
  const Variable variable{names_.intern(scope)};
  for (NodeId node = 0; node < graph_.size(); ++node) {
    if (steps_[node] != 0 || !test(node)) continue;
    const bool is_guess = graph_.scene().nodes[node].flags & Node::kMapping;
    claim(node, paths_.add_root(kind, variable, false), {}, is_guess ? Evidence::raw : Evidence::decoded);
    drain();
  }
}

void Search::classify_unreached() {
  is_classifying_ = true;
  count_references(false);
  const auto count = [&](NodeId node) { return references_[node] & kMaxCount; };
  start_from_each(HolderKind::refcount, "a reference count that nothing explains", [&](NodeId node) {
    return graph_.is_object(node) && count(node) < kMaxCount &&
           graph_.object_in(node).references > uint64_t(count(node));
  });
  constexpr std::string_view kLost = "nothing points to it", kCycle = "a cycle that nothing else points to";
  start_from_each(HolderKind::lost, kLost, [&](NodeId node) { return (references_[node] & ~kLeadsOn) == 0; });
  // The nodes of a std::map point back to its header, which lies inside the block that owns it.
  start_from_each(HolderKind::lost, kLost, [&](NodeId node) { return count(node) == 0; });
  // A path reads best from an instance of a class, and a node that leads nowhere only hangs from a cycle.
  start_from_each(HolderKind::cycle, kCycle, [&](NodeId node) {
    return references_[node] & kLeadsOn &&
           (graph_.is_object(node) ? graph_.object_in(node).type.flags & python::kHeapTypeFlag
                                   : graph_.type_of(node) != NameId::none);
  });
  start_from_each(HolderKind::cycle, kCycle, [&](NodeId node) { return references_[node] & kLeadsOn; });
  start_from_each(HolderKind::cycle, kCycle, [](NodeId) { return true; });
}

StepId Search::other_way_to(StepId root, uint64_t bytes) {
  absl::btree_map<StepId, std::vector<NodeId>> entries;
  for (const Crossing& crossing : crossings_) {
    if (paths_[steps_[crossing.to]].root == root) entries[crossing.from_root].push_back(crossing.to);
  }
  // A node is visited once in all, so this takes no longer than the search did.
  std::vector<bool> is_seen(entries.empty() ? 0 : graph_.size());
  for (auto& [other, pending] : entries) {
    uint64_t reached = 0;
    const auto enter = [&](NodeId node) {
      if (is_seen[node] || paths_[steps_[node]].root != root) return false;
      is_seen[node] = true;
      reached += graph_.scene().nodes[node].counted_bytes();
      return true;
    };
    std::erase_if(pending, [&](NodeId node) { return !enter(node); });
    for (std::vector<NodeId>& stack = pending; !stack.empty() && reached <= bytes / 2;) {
      const NodeId node = stack.back();
      stack.pop_back();
      graph_.for_each_edge(node, [&](const Edge& edge) {
        const std::optional<Graph::Target> target = graph_.target_of(edge);
        if (target && target->evidence <= Evidence::pointer && enter(target->node) && !edge.is_part)
          stack.push_back(target->node);
      });
    }
    if (reached > bytes / 2) return other;
  }
  return 0;
}

}  // namespace memtally::holders
