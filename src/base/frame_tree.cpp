#include "base/frame_tree.hpp"

#include <algorithm>

namespace memtally::base {

StackId FrameTree::child(StackId parent, FrameId frame) {
  const size_t next = index_of(parent) + 1;
  const auto fresh = static_cast<StackId>(nodes_.size());
  if (next < nodes_.size()) {
    if (nodes_[next].parent == parent && nodes_[next].frame == frame) return static_cast<StackId>(next);
    const size_t table = index_of(parent) / kParentsPerTable;
    if (table >= branches_.size()) branches_.resize(table + 1);
    const auto [branch, added] = branches_[table].try_emplace({parent, frame}, fresh);
    if (!added) return branch->second;
  }
  nodes_.push_back({parent, frame});
  return fresh;
}

std::vector<FrameId> FrameTree::frames(StackId stack) const {
  std::vector<FrameId> path;
  for (; stack != StackId::empty; stack = nodes_[index_of(stack)].parent) {
    path.push_back(nodes_[index_of(stack)].frame);
  }
  std::reverse(path.begin(), path.end());
  return path;
}

}  // namespace memtally::base
