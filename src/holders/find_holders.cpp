#include "holders/find_holders.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "holders/native_roots.hpp"
#include "holders/python_roots.hpp"
#include "holders/search.hpp"

namespace memtally::holders {
namespace {

/// A step is kept if it leads to at least this part of all bytes, so a look has a few hundred steps at most
/// depths.
constexpr uint64_t kKeptShare = 500;
/// And a site if it has this part of its step's.
constexpr uint64_t kSiteShare = 500;

/// Turns the search's steps, of which there may be a million, into the few that hold much.
class Summary {
 public:
  Summary(const Scene& scene, Search& search, const Names& names, capture::Look& look)
      : scene_(scene), search_(search), paths_(search.paths()), names_(names), look_(look) {}

  void write() {
    sum_subtrees();
    choose_holders();
    add_nodes();
    add_other_ways();
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  void sum_subtrees() {
    below_.resize(paths_.size());
    for (NodeId node = 0; node < scene_.nodes.size(); ++node)
      below_[search_.step_of(node)] += scene_.nodes[node].counted_bytes();
    look_.unreached_bytes = std::exchange(below_[0], 0);
    for (StepId step = paths_.size(); step-- > 1;) below_[paths_[step].parent] += below_[step];
  }

  uint32_t add_holder(StepId id) {
    const Step& step = paths_[id];
    look_.holders.push_back(
        {.parent = step.parent != 0 ? std::optional(holder_of_[step.parent]) : std::nullopt,
         .kind = step.kind,
         .scope = names_.text(step.scope),
         .name = names_.text(step.name),
         .type = names_.text(step.type),
         .is_users = step.is_users,
         .is_possible = step.is_possible,
         .objects = step.objects});
    return look_.holders.size() - 1;
  }

  void choose_holders() {
    const uint64_t min_bytes = std::max<uint64_t>(1, below_[0] / kKeptShare);
    holder_of_.assign(paths_.size(), kNone);
    for (StepId id = 1; id < paths_.size(); ++id) {
      const Step& step = paths_[id];
      // What is not held is a fault, so even a little of it keeps its own root.
      const bool is_fault = step.parent == 0 && step.kind != capture::HolderKind::held;
      if (below_[id] >= min_bytes || is_fault) {
        holder_of_[id] = add_holder(id);
      } else if (step.parent != 0) {
        holder_of_[id] = holder_of_[step.parent];
      } else {
        if (rest_ == kNone) rest_ = add_holder(0);
        holder_of_[id] = rest_;
      }
    }
  }

  void add_nodes() {
    absl::flat_hash_map<std::pair<uint32_t, base::StackId>, uint64_t> sites;
    for (NodeId id = 0; id < scene_.nodes.size(); ++id) {
      const uint32_t holder = holder_of_[search_.step_of(id)];
      const Node node = scene_.nodes[id];
      if (holder == kNone || node.flags & Node::kInherited) continue;
      look_.holders[holder].bytes += node.bytes;
      ++look_.holders[holder].blocks;
      if (!(node.flags & Node::kSlot)) sites[{holder, node.stack}] += node.bytes;
    }
    for (const Sample& sample : scene_.samples) {
      const std::optional<NodeId> node = scene_.nodes.find(sample.address);
      if (!node || (scene_.nodes[*node].flags & (Node::kSlot | Node::kInherited)) != Node::kSlot) continue;
      if (const uint32_t holder = holder_of_[search_.step_of(*node)]; holder != kNone)
        sites[{holder, sample.stack}] += sample.bytes;
    }

    // Estimates must not add up to more than there is.
    std::vector<uint64_t> estimated(look_.holders.size());
    for (const auto& [key, bytes] : sites) estimated[key.first] += bytes;
    for (const auto& [key, bytes] : sites) {
      const uint64_t whole = look_.holders[key.first].bytes;
      if (bytes == 0 || bytes < whole / kSiteShare) continue;
      const double scale =
          std::min(1.0, static_cast<double>(whole) / static_cast<double>(estimated[key.first]));
      look_.sites.push_back(
          {key.first, key.second, static_cast<uint64_t>(static_cast<double>(bytes) * scale)});
    }
    std::ranges::sort(look_.sites, {}, [](const capture::HolderSite& site) {
      return std::tuple(site.holder, -site.bytes, site.stack);
    });
  }

  void add_other_ways() {
    // These are the ones that a reader acts on.
    constexpr uint64_t kMinShare = 10;
    for (StepId root = 1; root < paths_.size(); ++root) {
      if (paths_[root].parent != 0 || paths_[root].kind != capture::HolderKind::held ||
          below_[root] <= below_[0] / kMinShare)
        continue;
      const StepId other = search_.other_way_to(root, below_[root]);
      if (other == 0) continue;
      if (holder_of_[other] == rest_) holder_of_[other] = add_holder(other);
      look_.holders[holder_of_[root]].also_reached_from = holder_of_[other];
    }
  }

  const Scene& scene_;
  Search& search_;
  const PathTree& paths_;
  const Names& names_;
  capture::Look& look_;
  std::vector<uint64_t> below_;  ///< By step: its bytes and those of the later ones. The first has the total.
  std::vector<uint32_t> holder_of_;
  uint32_t rest_ = kNone;
};

}  // namespace

void find_holders(const Scene& scene, capture::Look& look) {
  Names names;
  Graph graph(scene, names);
  PythonRoots found = find_python_roots(graph, names);
  NativeRoots native(scene, names);
  native.add_to(found.roots);

  Search search(graph, names);
  search.reach(std::move(found.roots), found.namespaces);
  if (!scene.is_partial) search.classify_unreached();
  Summary(scene, search, names, look).write();
}

}  // namespace memtally::holders
