#include "analysis/stacks/call_tree.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "base/frame_tree.hpp"

namespace memtally::analysis {
namespace {

class TreeBuilder {
 public:
  TreeBuilder(Detail detail, Identity identity) : detail_(detail), identity_(identity) {}

  void add(const Stacks& stacks, std::span<const StackValue> values, uint64_t CallTree::Node::*self) {
    const auto& nodes = stacks.nodes();
    std::vector<bool> needed(nodes.size());
    for (const StackValue& entry : values) needed[index_of(entry.stack)] = true;
    for (size_t i = nodes.size(); i-- > 1;) {
      if (needed[i]) needed[index_of(nodes[i].parent)] = true;
    }
    std::vector<StackId> places(nodes.size());
    for (size_t i = 1; i < nodes.size(); ++i) {
      if (!needed[i]) continue;
      places[i] = places[index_of(nodes[i].parent)];
      for (const Symbol* symbol : stacks.symbols_of(nodes[i].frame)) {
        if (detail_ == Detail::all_frames || !is_plumbing(symbol->role)) places[i] = child(places[i], symbol);
      }
    }
    for (const StackValue& entry : values) {
      StackId place = places[index_of(entry.stack)];
      // Nothing but plumbing: its innermost frame is better than no name.
      if (place == StackId::empty) place = child(place, stacks.frames(entry.stack).back());
      result_.nodes[index_of(place)].*self += entry.value;
    }
  }

  CallTree finish() {
    auto& nodes = result_.nodes;
    for (size_t i = nodes.size(); i-- > 1;) {
      nodes[i].total += nodes[i].self;
      nodes[i].old_total += nodes[i].old_self;
      nodes[nodes[i].parent].total += nodes[i].total;
      nodes[nodes[i].parent].old_total += nodes[i].old_total;
    }
    return std::move(result_);
  }

 private:
  StackId child(StackId parent, const Symbol* symbol) {
    const auto [label, is_new] = labels_.try_emplace(symbol);
    if (is_new) {
      const auto next = static_cast<base::FrameId>(names_.size());
      label->second = names_.try_emplace(identity_of(*symbol, identity_), next).first->second;
    }
    const StackId node = tree_.child(parent, label->second);
    if (index_of(node) == result_.nodes.size())
      result_.nodes.push_back({static_cast<uint32_t>(parent), symbol});
    return node;
  }

  Detail detail_;
  Identity identity_;
  absl::flat_hash_map<std::string, base::FrameId> names_;
  absl::flat_hash_map<const Symbol*, base::FrameId> labels_;
  base::FrameTree tree_;
  CallTree result_{std::vector<CallTree::Node>(1)};
};

}  // namespace

std::string identity_of(const Symbol& symbol, Identity identity) {
  if (identity == Identity::stable_name) return symbol.stable_name();
  return identity == Identity::name ? symbol.name : symbol.name + '\0' + symbol.place();
}

CallTree call_tree(const Stacks& stacks, std::span<const StackValue> values, Detail detail,
                   Identity identity) {
  TreeBuilder builder(detail, identity);
  builder.add(stacks, values, &CallTree::Node::self);
  return builder.finish();
}

CallTree compared_call_tree(const Stacks& old_stacks, std::span<const StackValue> old_values,
                            const Stacks& new_stacks, std::span<const StackValue> new_values, Detail detail) {
  TreeBuilder builder(detail, Identity::stable_name);
  builder.add(new_stacks, new_values, &CallTree::Node::self);
  builder.add(old_stacks, old_values, &CallTree::Node::old_self);
  return builder.finish();
}

CallTree pruned(const CallTree& tree, size_t most_nodes) {
  if (tree.nodes.size() <= most_nodes) return tree;
  // A parent is at least as heavy as its child and comes first, so it is never dropped before the child.
  const auto rank = [&](size_t i) {
    return std::pair(~std::max(tree.nodes[i].total, tree.nodes[i].old_total), i);
  };
  std::vector<std::pair<uint64_t, size_t>> ranks(tree.nodes.size());
  for (size_t i = 0; i < ranks.size(); ++i) ranks[i] = rank(i);
  const auto first_dropped = ranks.begin() + static_cast<ptrdiff_t>(most_nodes);
  std::ranges::nth_element(ranks, first_dropped);

  CallTree result{{tree.nodes[0]}};
  std::vector<uint32_t> places(tree.nodes.size());
  for (size_t i = 1; i < tree.nodes.size(); ++i) {
    const CallTree::Node& node = tree.nodes[i];
    places[i] = places[node.parent];
    if (rank(i) < *first_dropped) {
      result.nodes.emplace_back(node).parent = places[i];
      places[i] = static_cast<uint32_t>(result.nodes.size() - 1);
    } else {
      result.nodes[places[i]].self += node.self;
      result.nodes[places[i]].old_self += node.old_self;
    }
  }
  return result;
}

}  // namespace memtally::analysis
