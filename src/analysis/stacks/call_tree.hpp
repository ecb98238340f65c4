// Stacks merged by name into a tree of values: what a flame graph draws and a folded file lists.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/stacks/stacks.hpp"

namespace memtally::analysis {

enum class Detail : uint8_t {
  all_frames,
  folded,  ///< Without plumbing, whose values go to the nearest caller that is shown.
};

struct CallTree {
  struct Node {
    uint32_t parent = 0;
    const Symbol* symbol = nullptr;  ///< One of those that bear its name. Null for the root.
    uint64_t self = 0;
    uint64_t total = 0;     ///< With its descendants.
    uint64_t old_self = 0;  ///< In a comparison, the same for the older job.
    uint64_t old_total = 0;
  };
  /// The first is the root, which has no value of its own. A parent comes before its children.
  std::vector<Node> nodes;
};

/// What tells a node's children apart.
enum class Identity : uint8_t {
  name,            ///< Symbol::name, in which a native frame has no line.
  name_and_place,  ///< So that the line which a node shows is true of all its stacks.
  stable_name,
};

std::string identity_of(const Symbol& symbol, Identity identity);

CallTree call_tree(const Stacks& stacks, std::span<const StackValue> values, Detail detail,
                   Identity identity = Identity::name);

/// Both jobs in one tree, for a differential flame graph. Children are told apart by Symbol::stable_name().
CallTree compared_call_tree(const Stacks& old_stacks, std::span<const StackValue> old_values,
                            const Stacks& new_stacks, std::span<const StackValue> new_values, Detail detail);

/// Keeps at most `most_nodes` of the heaviest nodes. The others' values become their nearest kept ancestor's
/// own, the root's too, so every total that remains is exact.
CallTree pruned(const CallTree& tree, size_t most_nodes);

}  // namespace memtally::analysis
