#include "analysis/stacks/flames.hpp"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>
#include <optional>

#include "analysis/stacks/site.hpp"
#include "base/frame_tree.hpp"

namespace memtally::analysis {
namespace {

constexpr size_t kDeepestSite = 256;

/// A stack that is being read from its innermost frame outwards: indices into the top-down tree.
struct Climber {
  uint32_t leaf = 0;
  uint32_t at = 0;
};

/// A node that the inverted tree has not taken yet, with the stacks that pass through it.
struct Branch {
  CallTree::Node node;
  std::vector<Climber> climbers;

  uint64_t weight() const { return std::max(node.total, node.old_total); }
  bool operator<(const Branch& other) const { return weight() < other.weight(); }
};

/// The whole inverted tree would have a node for each frame of each stack, so this grows it heaviest first
/// and stops when it is full. `labels` has one for each node, below `label_count`.
Flame invert(const CallTree& tree, std::span<const uint32_t> labels, size_t label_count, size_t most_nodes) {
  Flame result{{{{.total = tree.nodes[0].total, .old_total = tree.nodes[0].old_total}}}};
  auto& nodes = result.tree.nodes;
  std::vector<Branch> heap;
  std::vector<size_t> slots(label_count);  // Where in `heap` a label's new branch is, plus one.

  const auto branch_out = [&](std::span<const Climber> climbers) {
    const auto parent = static_cast<uint32_t>(nodes.size() - 1);
    const size_t first = heap.size();
    for (const auto [leaf, at] : climbers) {
      if (at == 0) continue;
      size_t& slot = slots[labels[at]];
      if (slot == 0) {
        heap.push_back({{parent, tree.nodes[at].symbol}});
        slot = heap.size();
      }
      Branch& branch = heap[slot - 1];
      branch.node.total += tree.nodes[leaf].self;
      branch.node.old_total += tree.nodes[leaf].old_self;
      branch.climbers.push_back({leaf, tree.nodes[at].parent});
    }
    for (const Climber& climber : climbers) slots[labels[climber.at]] = 0;
    for (size_t end = first + 1; end <= heap.size(); ++end) std::push_heap(heap.data(), heap.data() + end);
  };

  std::vector<Climber> leaves;
  for (uint32_t i = 1; i < tree.nodes.size(); ++i) {
    if (tree.nodes[i].self != 0 || tree.nodes[i].old_self != 0) leaves.push_back({i, i});
  }
  for (branch_out(leaves); !heap.empty() && nodes.size() < most_nodes;) {
    std::pop_heap(heap.begin(), heap.end());
    Branch branch = std::move(heap.back());
    heap.pop_back();
    nodes[branch.node.parent].self -= branch.node.total;
    nodes[branch.node.parent].old_self -= branch.node.old_total;
    nodes.push_back(branch.node);
    branch_out(branch.climbers);
  }
  for (CallTree::Node& node : nodes) {
    node.self += node.total;
    node.old_self += node.old_total;
  }
  result.is_pruned = !heap.empty();
  return result;
}

}  // namespace

class FlameMaker::State {
 public:
  State(const Stacks& stacks, const Stacks* old_stacks) : new_(stacks) {
    if (old_stacks != nullptr) old_.emplace(*old_stacks);
  }

  CallTree whole_tree(std::span<const StackValue> values, std::span<const StackValue> old_values,
                      FlameDetail detail) {
    if (detail == FlameDetail::own_code) return site_tree(values, old_values);
    const Detail frames = detail == FlameDetail::all_frames ? Detail::all_frames : Detail::folded;
    return old_ ? compared_call_tree(old_->stacks, old_values, new_.stacks, values, frames)
                : call_tree(new_.stacks, values, frames, Identity::name_and_place);
  }

  Flame inverted(const CallTree& tree, size_t most_nodes) {
    std::vector<uint32_t> labels(tree.nodes.size());
    for (size_t i = 1; i < labels.size(); ++i) labels[i] = label_of(tree.nodes[i].symbol);
    return invert(tree, labels, names_.size() + 1, most_nodes);
  }

 private:
  struct Side {
    explicit Side(const Stacks& all) : stacks(all), sites(all, kDeepestSite) {}

    const Stacks& stacks;
    Sites sites;
    absl::flat_hash_map<uint64_t, StackId> places;  ///< In `sites_`, by Sites::key().
  };

  uint32_t label_of(const Symbol* symbol) {
    const auto [label, is_new] = labels_.try_emplace(symbol);
    if (is_new) {
      const std::string name = identity_of(*symbol, old_ ? Identity::stable_name : Identity::name_and_place);
      label->second = names_.try_emplace(name, names_.size()).first->second;
    }
    return label->second;
  }

  StackId child(StackId parent, const Symbol* symbol) {
    const StackId node = sites_.child(parent, static_cast<base::FrameId>(label_of(symbol)));
    if (index_of(node) == skeleton_.size()) skeleton_.push_back({static_cast<uint32_t>(parent), symbol});
    return node;
  }

  size_t place_of(Side& side, StackId stack) {
    const auto [entry, is_new] = side.places.try_emplace(side.sites.key(stack));
    StackId& place = entry->second;
    if (!is_new) return index_of(place);
    const Site site = side.sites.site(stack);
    for (auto frame = site.frames.rbegin(); frame != site.frames.rend(); ++frame)
      place = child(place, *frame);
    if (!site.via.empty()) {
      const Symbol activity{capture::FrameKind::marker, Role::marker, site.via, site.via};
      place = child(place, &activities_.try_emplace(site.via, activity).first->second);
    }
    return index_of(place);
  }

  CallTree site_tree(std::span<const StackValue> values, std::span<const StackValue> old_values) {
    CallTree tree{skeleton_};
    auto& nodes = tree.nodes;
    const auto add = [&](Side& side, std::span<const StackValue> entries, uint64_t CallTree::Node::*self) {
      for (const StackValue& entry : entries) {
        const size_t place = place_of(side, entry.stack);
        nodes.insert(nodes.end(), skeleton_.begin() + std::ssize(nodes), skeleton_.end());
        nodes[place].*self += entry.value;
      }
    };
    add(new_, values, &CallTree::Node::self);
    if (old_) add(*old_, old_values, &CallTree::Node::old_self);
    size_t used = 1;
    for (size_t i = nodes.size(); i-- > 1;) {
      nodes[nodes[i].parent].total += nodes[i].total += nodes[i].self;
      nodes[nodes[i].parent].old_total += nodes[i].old_total += nodes[i].old_self;
      if (nodes[i].total != 0 || nodes[i].old_total != 0) ++used;
    }
    return pruned(tree, used);  // The skeleton also has the sites of other metrics.
  }

  Side new_;
  std::optional<Side> old_;
  absl::flat_hash_map<std::string, uint32_t> names_;
  absl::flat_hash_map<const Symbol*, uint32_t> labels_;
  std::map<std::string, Symbol> activities_;
  base::FrameTree sites_;
  std::vector<CallTree::Node> skeleton_ = std::vector<CallTree::Node>(1);  ///< `sites_`, without values.
};

FlameMaker::FlameMaker(const Stacks& stacks, const Stacks* old_stacks)
    : state_(std::make_unique<State>(stacks, old_stacks)) {}

FlameMaker::~FlameMaker() = default;

FlamePair FlameMaker::make(std::span<const StackValue> values, std::span<const StackValue> old_values,
                           FlameDetail detail, size_t most_nodes) {
  const CallTree whole = state_->whole_tree(values, old_values, detail);
  return {{pruned(whole, most_nodes), whole.nodes.size() > most_nodes}, state_->inverted(whole, most_nodes)};
}

}  // namespace memtally::analysis
