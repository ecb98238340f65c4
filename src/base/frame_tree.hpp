// The prefix tree that interns stacks.
//
// A stack is the id of its innermost node. Ids are dense, never change, and a parent's is smaller than its
// children's, so a column of values is a plain vector and one backward pass makes it inclusive. Not
// thread-safe.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <vector>

#include "base/ids.hpp"

namespace memtally::base {

class FrameTree {
 public:
  /// The stack that is `parent` followed by `frame`, added if it is new.
  StackId child(StackId parent, FrameId frame);

  /// A stack's frames, outermost first.
  std::vector<FrameId> frames(StackId stack) const;

  /// Indexed by StackId. The first is the empty stack.
  const std::vector<StackNode>& nodes() const { return nodes_; }

 private:
  std::vector<StackNode> nodes_{1};
  // Most nodes directly follow their parent in `nodes_` and are found there. Only the others need an entry.
  // Neighbouring parents share a table, so the one that new stacks need is in the cache, and none is large.
  static constexpr size_t kParentsPerTable = 2048;
  std::vector<absl::flat_hash_map<std::pair<StackId, FrameId>, StackId>> branches_;
};

}  // namespace memtally::base
