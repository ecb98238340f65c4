#include "holders/path_tree.hpp"

namespace memtally::holders {

PathTree::PathTree(Names& names)
    : block_(names.intern(capture::kBlockStep)),
      buffer_(names.intern(capture::kBufferStep)),
      autograd_(names.intern(capture::kAutogradStep)) {}

StepId PathTree::add_root(capture::HolderKind kind, Variable variable, bool is_users) {
  const auto [entry, is_new] = roots_.try_emplace({kind, variable.scope, variable.name, is_users}, size());
  if (is_new) steps_.push_back({0, size(), variable.scope, variable.name, {}, kind, is_users});
  return entry->second;
}

StepId PathTree::find_child(StepId parent, NameId name, NameId type, bool is_possible) {
  const Step from = steps_[parent];
  // Nothing tells plain blocks apart, and the classes inside PyTorch's graph mean nothing to its user.
  const bool is_inner_working =
      from.type == autograd_ ? type != buffer_ : type == block_ && from.type == block_;
  if (is_possible == from.is_possible && is_inner_working) return parent;
  for (StepId earlier = parent; type != block_ && steps_[earlier].depth > 1;
       earlier = steps_[earlier].parent) {
    const Step& step = steps_[earlier];
    if (step.name == name && step.type == type && step.is_possible == is_possible) return earlier;
  }
  if ((from.depth >= kMaxDepth && type != buffer_) || size() >= kMaxSteps) return parent;
  steps_.push_back({parent,
                    from.root,
                    {},
                    name,
                    type,
                    from.kind,
                    from.is_users,
                    is_possible,
                    static_cast<uint8_t>(from.depth + 1)});
  return size() - 1;
}

StepId PathTree::add_child(StepId parent, NameId name, NameId type, bool is_possible) {
  if (type == NameId::none) type = block_;
  is_possible |= steps_[parent].is_possible;
  const auto key = std::tuple(parent, name, type, is_possible);
  const auto known = children_.find(key);
  const StepId child = known != children_.end() ? known->second : find_child(parent, name, type, is_possible);
  if (known == children_.end() && children_.size() < 2 * kMaxSteps) children_.emplace(key, child);
  steps_[child].objects += steps_[child].type == type;
  return child;
}

}  // namespace memtally::holders
